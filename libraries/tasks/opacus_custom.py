"""Opacus: private training of a layer for which it has no rule, and so maps `grad` over samples."""

import json

import torch
from opacus import PrivacyEngine
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Radial(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.centres = nn.Parameter(torch.randn(outputs, inputs))
        self.widths = nn.Parameter(torch.zeros(outputs))

    def forward(self, x):
        return (-(x[:, None] - self.centres).square().mean(-1) * self.widths.exp()).exp()


torch.manual_seed(0)
x = torch.randn(128, 5)
loader = DataLoader(TensorDataset(x, (x.sum(1) > 0).long()), batch_size=32)
model = nn.Sequential(Radial(5, 12), nn.Linear(12, 2))
model, optimizer, loader = PrivacyEngine(accountant="rdp").make_private(
    module=model,
    optimizer=torch.optim.SGD(model.parameters(), lr=0.5),
    data_loader=loader,
    noise_multiplier=0.5,
    max_grad_norm=1.0,
)
for _ in range(3):
    for batch, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(batch), labels)
        loss.backward()
        optimizer.step()
print(json.dumps({"loss": loss.item(), "norms": [p.norm().item() for p in model.parameters()]}))
