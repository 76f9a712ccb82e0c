"""A tiny UNet: a training loss, a seeded DDIM pipeline after reloading, and DPM-Solver steps."""

import json
import tempfile

import torch
from diffusers import DDIMPipeline, DDIMScheduler, DPMSolverMultistepScheduler, UNet2DModel

torch.manual_seed(0)
unet = UNet2DModel(
    sample_size=8,
    in_channels=3,
    out_channels=3,
    layers_per_block=1,
    block_out_channels=(8, 16),
    norm_num_groups=4,
    attention_head_dim=4,
    down_block_types=("DownBlock2D", "AttnDownBlock2D"),
    up_block_types=("AttnUpBlock2D", "UpBlock2D"),
)
scheduler = DDIMScheduler(num_train_timesteps=100)
clean, noise, times = torch.rand(2, 3, 8, 8), torch.randn(2, 3, 8, 8), torch.tensor([10, 70])
loss = torch.nn.functional.mse_loss(
    unet(scheduler.add_noise(clean, noise, times), times).sample, noise
)
loss.backward()
with tempfile.TemporaryDirectory() as folder:
    DDIMPipeline(unet, scheduler).save_pretrained(folder)
    pipe = DDIMPipeline.from_pretrained(folder)
    pipe.set_progress_bar_config(disable=True)
    image = pipe(
        num_inference_steps=4, generator=torch.Generator().manual_seed(1), output_type="np"
    ).images
solver = DPMSolverMultistepScheduler(num_train_timesteps=100)
solver.set_timesteps(4)
sample = noise[:1]
with torch.no_grad():
    for t in solver.timesteps:
        sample = solver.step(unet(sample, t).sample, t, sample).prev_sample
print(
    json.dumps(
        {
            "loss": loss.item(),
            "grad_norm": unet.conv_in.weight.grad.norm().item(),
            "image": [float(image.mean()), float(image.std())],
            "solved_std": sample.std().item(),
        }
    )
)
