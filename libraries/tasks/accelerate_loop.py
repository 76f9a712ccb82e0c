"""An Accelerator training loop, then its weights loaded into a model that has no memory."""

import json
import tempfile

import torch
from accelerate import Accelerator, init_empty_weights, load_checkpoint_and_dispatch
from accelerate.utils import set_seed
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def build():
    return nn.Sequential(nn.Linear(6, 16), nn.GELU(), nn.LayerNorm(16), nn.Linear(16, 1))


set_seed(0)
x = torch.randn(32, 6)
y = x[:, :1] * x[:, 1:2]
accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
model = build()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.8)
loader = DataLoader(TensorDataset(x, y), batch_size=8, shuffle=True)
model, optimizer, loader, schedule = accelerator.prepare(model, optimizer, loader, schedule)
losses = []
for inputs, targets in loader:
    with accelerator.accumulate(model):
        loss = nn.functional.mse_loss(model(inputs), targets)
        accelerator.backward(loss)
        if accelerator.sync_gradients:
            accelerator.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    losses.append(loss.item())
with tempfile.TemporaryDirectory() as folder, torch.no_grad():
    accelerator.save_model(model, folder)
    with init_empty_weights():
        empty = build()
    before = str(empty[0].weight.device)
    loaded = load_checkpoint_and_dispatch(empty, folder, device_map={"": "cpu"})
    final = nn.functional.mse_loss(loaded(x), y).item()
print(
    json.dumps(
        {
            "losses": losses,
            "rate": schedule.get_last_lr(),
            "empty_device": before,
            "reloaded_loss": final,
        }
    )
)
