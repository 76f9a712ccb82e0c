"""torch_geometric: convolutions over an adjacency matrix, in each sparse layout."""

import json

import torch
from torch_geometric import nn, utils

torch.manual_seed(0)
labels = torch.arange(60) % 3
linked = torch.rand(60, 60) < torch.where(labels[:, None] == labels, 0.15, 0.01)
edges = utils.to_undirected(linked.nonzero().T)
features = torch.randn(60, 6) + 0.4 * labels[:, None]
layers = {
    "gcn": lambda: nn.GCNConv(6, 3),
    "sage": lambda: nn.SAGEConv(6, 3),
    "sage, max": lambda: nn.SAGEConv(6, 3, aggr="max"),
    "gin": lambda: nn.GINConv(torch.nn.Linear(6, 3)),
    "gat": lambda: nn.GATConv(6, 3),
}
results = {}
for form in (utils.to_torch_coo_tensor, utils.to_torch_csr_tensor):
    adjacency = form(edges, size=(60, 60))
    for name, build in layers.items():
        layer = build()
        optimizer = torch.optim.Adam(layer.parameters(), lr=0.03)
        for _ in range(10):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(layer(features, adjacency), labels)
            loss.backward()
            optimizer.step()
        results[f"{name}, {adjacency.layout}"] = loss.item()
print(json.dumps(results))
