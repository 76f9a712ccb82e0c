"""A physics-informed network: solve Poisson's equation on the unit square, with no data.

The network learns u with -(u_xx + u_yy) = f inside and u = 0 on the edge. `vmap` and `hessian` give
its Laplacian at every point at once. A sparse finite-difference solution serves as a check.

    python -m rushlight examples/pinn.py
"""

import argparse
import math

import torch
from torch import nn
from torch.func import hessian, vmap


def source(points: torch.Tensor) -> torch.Tensor:
    return 2 * math.pi**2 * (math.pi * points).sin().prod(-1)


class Solution(nn.Module):
    """A function of one point, which is zero on the edge by construction."""

    def __init__(self, width: int = 24) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
        )

    def forward(self, point: torch.Tensor) -> torch.Tensor:
        return 16 * (point * (1 - point)).prod() * self.layers(2 * point - 1)[0]


def train(steps: int) -> Solution:
    model = Solution()
    laplacian = vmap(lambda point: hessian(model)(point).trace())
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step in range(steps):
        points = torch.rand(256, 2)
        loss = (laplacian(points) + source(points)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step:4}  residual {loss.item():.4f}")
    return model


def negative_laplacian(side: int) -> torch.Tensor:
    """The five-point stencil on a grid of inner points, as a sparse matrix."""
    places = torch.arange(side * side)
    diagonals = -torch.ones(5, side * side)
    diagonals[0] = 4
    diagonals[1, places % side == 0] = 0  # the end of one row is no neighbour of the next
    diagonals[2, places % side == side - 1] = 0
    offsets, shape = torch.tensor([0, 1, -1, side, -side]), (side * side, side * side)
    return torch.sparse.spdiags(diagonals * (side + 1) ** 2, offsets, shape, torch.sparse_csr)


def conjugate_gradients(matrix: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    x, residual, direction = torch.zeros_like(target), target, target
    while (size := residual @ residual) > 1e-8 * (target @ target):
        image = matrix @ direction
        rate = size / (direction @ image)
        x, residual = x + rate * direction, residual - rate * image
        direction = residual + (residual @ residual) / size * direction
    return x


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--side", type=int, default=63, help="of the grid of the check")
    options = parser.parse_args()
    torch.manual_seed(0)
    model = train(options.steps)
    axis = torch.linspace(0, 1, options.side + 2)[1:-1]
    grid = torch.cartesian_prod(axis, axis)
    on_grid = conjugate_gradients(negative_laplacian(options.side), source(grid))
    with torch.no_grad():
        gap = (vmap(model)(grid) - on_grid).abs().max()
    print(f"largest gap from finite differences: {gap.item():.4f}")


if __name__ == "__main__":
    main()
