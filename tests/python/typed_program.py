"""What a typical program does, which must pass `mypy --strict` with these types."""

from collections.abc import Iterator

import numpy as np
from typing_extensions import assert_type

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import Tensor, nn
from rushlight.utils.data import DataLoader, Dataset, TensorDataset, random_split


class Squares(Dataset[tuple[Tensor, int]]):
    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return torch.full((1, 4, 4), index**2 / 64), index % 2


class Net(nn.Module):
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, width, 3, padding=1), nn.BatchNorm2d(width))
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.gain = nn.Parameter(torch.ones(width))
        self.register_buffer("scale", torch.tensor(2.0))
        nn.init.normal_(self.gain, std=0.02)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(F.relu(self.stem(x)), 2).mean((2, 3))
        for block in self.blocks:
            x = x + F.dropout(F.gelu(block(x)), 0.1, self.training)
        return F.log_softmax(x * self.gain / self.scale, dim=-1)


@torch.no_grad()
def accuracy(model: nn.Module, loader: DataLoader[tuple[Tensor, int]]) -> float:
    return float(torch.cat([model(x).argmax(1) == y for x, y in loader]).float().mean())


def train(device: torch.device) -> Iterator[float]:
    model = assert_type(Net(4).to(device).train(), Net)
    loader = DataLoader(Squares(), batch_size=4, shuffle=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, betas=(0.9, 0.95))
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=2)
    for x, y in loader:
        optimizer.zero_grad(set_to_none=True)
        with torch.autocast(device.type, dtype=torch.bfloat16):
            loss = assert_type(F.cross_entropy(model(x.to(device)), y), Tensor)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        yield loss.item()
    torch.save(model.state_dict(), "net.pt")
    model.load_state_dict(torch.load("net.pt", map_location="cpu"))
    yield accuracy(model.eval(), loader)


def tensors() -> None:
    x = assert_type(torch.randn(2, 3, requires_grad=True), Tensor)
    rows, columns = x.shape
    assert_type(x.size(0), int)
    assert_type(x.size(), torch.Size)
    assert_type(x.stride(0), int)
    assert_type(x.view(rows, -1).reshape((columns, rows)).T @ x.t(), Tensor)
    assert_type(x.max(dim=1).indices, Tensor)
    values, _ = torch.topk(x, 2)
    assert_type(2 * values**2 - values.sum(dim=-1, keepdim=True), Tensor)
    assert_type(torch.einsum("ij,kj->ik", x, x), Tensor)
    assert_type(torch.where(x > 0, x, 0.0).clamp(min=0), Tensor)
    assert_type(torch.stack(x.unbind()).to(torch.float64), Tensor)
    assert_type(x.to("cpu", dtype=torch.half).type_as(x), Tensor)
    assert_type(torch.from_numpy(np.ones(3)), Tensor)
    assert_type(torch.linalg.svd(x).S, Tensor)
    assert_type(torch.nonzero(x), Tensor)
    assert_type(x.nonzero(), Tensor)
    assert_type(x.norm(), Tensor)
    assert_type(x.split(1), tuple[Tensor, ...])
    assert_type(torch.arange(0, 1, 0.1), Tensor)
    assert_type(torch.zeros(x.shape, device=x.device), Tensor)
    assert_type(torch.as_tensor([1]), Tensor)
    assert_type(torch.manual_seed(0), torch.Generator)
    assert_type(torch.FloatTensor([1]), Tensor)
    assert_type(nn.Parameter(x), nn.Parameter)
    assert_type(torch.distributions.Normal(x, 1.0).log_prob(x), Tensor)
    assert_type(torch.autograd.grad(x.sum(), x)[0], Tensor)
    assert_type(F.interpolate(x[None], scale_factor=2), Tensor)
    assert_type(F.pad(x, (1, 1)), Tensor)
    assert_type(F.one_hot(x.argmax(1), 3), Tensor)
    assert_type(x.detach().numpy().ndim, int)
    assert_type(len(random_split(TensorDataset(x), [0.5, 0.5])[0]), int)
    x.register_hook(lambda g: g).remove()


def mistakes() -> None:
    """Strict mode reports an ignore that is not needed, so each of these must be an error."""
    torch.ones(1).no_such_method()  # type: ignore[attr-defined]
    torch.no_such_function()  # type: ignore[attr-defined]
    torch.cat(torch.ones(1), dim="0")  # type: ignore[arg-type]


tensors()
print(*train(torch.device("cuda" if torch.cuda.is_available() else "cpu")))
