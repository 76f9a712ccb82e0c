"""Train on the UCI handwritten digits in several processes. This is a plain torchrun script.

mpiexec -n 2 python -m rushlight examples/ddp.py
"""

import os

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

EPOCHS, BATCH, HELD_OUT = 10, 48, 357  # a batch is shared out among the ranks

if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    dist.init_process_group("nccl")
else:
    device = torch.device("cpu")
    dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)

digits = load_digits()
order = torch.randperm(len(digits.data))
images = (torch.tensor(digits.images, dtype=torch.float32) / 16)[order, None].to(device)
labels = torch.tensor(digits.target)[order].to(device)
training = TensorDataset(images[HELD_OUT:], labels[HELD_OUT:])
sampler = DistributedSampler(training)
loader = DataLoader(training, max(BATCH // size, 1), sampler=sampler)

network = nn.Sequential(nn.Conv2d(1, 16, 3), nn.Tanh(), nn.Flatten(), nn.Linear(16 * 6 * 6, 10))
model = DistributedDataParallel(network.to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


@torch.no_grad()
def held_out_accuracy() -> float:
    mine = slice(rank, HELD_OUT, size)
    correct = (model(images[mine]).argmax(dim=1) == labels[mine]).sum()
    dist.all_reduce(correct)
    return correct.item() / HELD_OUT


for epoch in range(1, EPOCHS + 1):
    sampler.set_epoch(epoch)
    total = torch.zeros((), device=device)
    for inputs, targets in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
        total += loss.detach()
    dist.all_reduce(total)
    accuracy = held_out_accuracy()
    if rank == 0:
        print(f"epoch {epoch:2}  loss {total / (size * len(loader)):.4f}  held out {accuracy:.1%}")

dist.destroy_process_group()
