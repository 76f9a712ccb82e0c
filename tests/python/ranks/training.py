"""Training on several ranks, against one process that sees the joined batch."""

import copy
import io
from contextlib import nullcontext

import pytest
from rushlight.distributed.algorithms.join import Join

import rushlight as torch
import rushlight.distributed as dist
from rushlight import nn
from rushlight.nn.parallel import DistributedDataParallel as DDP
from rushlight.utils.checkpoint import checkpoint
from rushlight.utils.data import DataLoader, DistributedSampler, TensorDataset


def assert_same_state(model, reference, **tolerances):
    torch.testing.assert_close(model.state_dict(), reference.state_dict(), **tolerances)
    dist.all_gather_object(everyones := [None] * dist.get_world_size(), model.state_dict())
    torch.testing.assert_close(everyones[0], model.state_dict(), rtol=0, atol=0)


def assert_same_grads(model, reference):
    grads = [{name: p.grad for name, p in m.named_parameters()} for m in (model, reference)]
    torch.testing.assert_close(*grads)


def twins(make, rank, **options):
    """A wrapped model that starts differently on each rank, and a plain one like rank 0's."""
    torch.manual_seed(rank)
    wrapped = DDP(make(), **options)
    torch.manual_seed(0)
    return wrapped, make()


class Language(nn.Module):
    """It has tied, frozen and recomputed parameters, and one that is too large for a bucket."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(11, 16)
        self.norm = nn.LayerNorm(16).requires_grad_(False)
        self.block = nn.Sequential(nn.Linear(16, 730), nn.Linear(730, 730), nn.Linear(730, 16))
        self.head = nn.Linear(16, 11)
        self.head.weight = self.embed.weight

    def forward(self, tokens, *, targets):
        x = checkpoint(self.block, self.norm(self.embed(tokens)), use_reentrant=False)
        return {"loss": nn.functional.cross_entropy(self.head(x.tanh()), targets), "note": None}


def check_weights_match_one_process(rank, size):
    for options in ({}, {"bucket_cap_mb": 0.002}, {"find_unused_parameters": True}):
        model, alone = twins(Language, rank, **options)
        optimizers = [torch.optim.SGD(m.parameters(), 0.1, momentum=0.9) for m in (model, alone)]
        for step in range(4):
            tokens, targets = torch.randint(11, (2, 3, size, 5))
            for part in range(3):
                with model.no_sync() if part < 2 and step % 2 else nullcontext():
                    (model(tokens[part, rank], targets=targets[part, rank])["loss"] / 3).backward()
            alone(tokens.flatten(), targets=targets.flatten())["loss"].backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad(set_to_none=step < 2)
        assert_same_state(model.module, alone)
    assert list(model.state_dict()) == [f"module.{name}" for name in alone.state_dict()]


def check_nothing_is_averaged_until_asked(rank, size):
    model = DDP(nn.Linear(1, 1, bias=False))
    x = torch.tensor([rank + 1.0])
    model.require_backward_grad_sync = False
    model(x).backward()
    assert model.module.weight.grad.item() == rank + 1
    model.require_backward_grad_sync = True
    assert torch.autograd.grad(model(x), model.module.weight)[0].item() == rank + 1
    first, second = model(x), model(x)
    first.backward()
    second.backward()
    assert model.module.weight.grad.item() == pytest.approx(3 * (size + 1) / 2)
    plain = model.module
    del model
    plain.zero_grad()
    plain(x).backward()
    assert plain.weight.grad.item() == rank + 1


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right, self.never = (nn.Linear(3, 3) for _ in range(3))

    def forward(self, x, rank):
        return [self.left, self.right, torch.sin][rank % 3](x)


def check_unused_parameters(rank, size):
    for option in ("find_unused_parameters", "static_graph"):
        model, alone = twins(Branches, rank, **{option: True})
        x = torch.randn(size, 3, requires_grad=True)
        for _ in range(2):
            model(x[rank], rank).mul_(2).sum().backward()
            sum(alone(x[r], r).sum() * 2 / size for r in range(size)).backward()
            assert_same_grads(model.module, alone)
    strict = DDP(Branches())
    strict(x, rank % 2).sum().backward()
    with pytest.raises(RuntimeError, match=r"never\.bias.*find_unused_parameters=True"):
        strict(x, 0)


def check_two_models_in_one_backward_pass(rank, size):
    (first, first_alone), (second, second_alone) = (
        twins(Branches, rank, find_unused_parameters=True) for _ in range(2)
    )
    x = torch.randn(size, 3, requires_grad=True)
    second(first(x[rank], rank), rank + 1).sum().backward()
    sum(second_alone(first_alone(x[r], r), r + 1).sum() / size for r in range(size)).backward()
    assert_same_grads(first.module, first_alone)
    assert_same_grads(second.module, second_alone)
    if size > 1:
        with pytest.raises(dist.DistBackendError, match="averaging 6 gradients"):
            (first if rank else second)(x, 0).sum().backward()


def check_parameters_that_change_after_wrapping(rank, size):
    def make():
        return nn.Sequential(nn.Linear(3, 3).requires_grad_(False), nn.Linear(3, 1))

    model, alone = twins(make, rank)
    changes = [
        lambda m: m,
        lambda m: m[0].requires_grad_(),
        lambda m: m[1].requires_grad_(False),
        lambda m: m.double(),
        lambda m: m.requires_grad_(),
    ]
    for change in changes:
        for each in (model.module, alone):
            change(each)
            each.zero_grad()
        x = torch.randn(size, 3, dtype=alone[0].weight.dtype)
        model(x[rank]).mean().backward()
        alone(x).mean().backward()
        assert_same_grads(model.module, alone)


def check_mixed_dtypes_and_layouts(rank, size):
    dtypes = torch.float16, torch.bfloat16, torch.float32, torch.complex64

    class Mixed(nn.ParameterList):
        def forward(self, scale):
            return sum((p * scale).real.sum().float() for p in self)

    model = DDP(Mixed(torch.ones(2, 3, dtype=dtype).T for dtype in dtypes * 2))
    model(rank + 1).backward()
    for parameter in model.parameters():
        assert parameter.grad.eq((size + 1) / 2).all()


def check_buffers_follow_rank_0(rank, size):
    for options, expected in (({}, 0), ({"broadcast_buffers": False}, rank)):
        model = DDP(nn.BatchNorm1d(2, momentum=0.0), **options)
        model.module.running_mean.fill_(rank)
        (model(torch.randn(4, 2)) + model(torch.randn(4, 2))).sum().backward()
        assert model.module.running_mean.tolist() == [expected] * 2


def check_sync_batch_norm(rank, size):
    def make():
        layers = nn.Conv2d(2, 3, 3, bias=False), nn.BatchNorm2d(3), nn.ReLU(True), nn.Flatten()
        return nn.Sequential(*layers, nn.BatchNorm1d(12, momentum=None, affine=False)).double()

    alone = make().to(memory_format=torch.channels_last)
    model = DDP(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone)))
    optimizers = [torch.optim.SGD(m.parameters(), 0.01) for m in (model, alone)]
    for shares in ([3] * size, [5, *range(size - 1)]):  # of which one is empty
        x = torch.randn(sum(shares), 2, 4, 4, dtype=torch.float64) + 100
        (model(x.split(shares)[rank]).sin().sum() * size).backward()
        alone(x).sin().sum().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert_same_state(model.module, alone)
    if rank == 0:  # evaluation needs no other rank
        torch.testing.assert_close(model.module.eval()(x), alone.eval()(x))


def check_uneven_inputs(rank, size):
    for divides_by_all in (True, False):
        model, alone = twins(lambda: nn.Linear(3, 1), rank)
        optimizers = [torch.optim.SGD(m.parameters(), 0.1) for m in (model, alone)]
        batches = torch.randn(size, size, 3)  # of which rank r has all but the last r
        with Join([model], divide_by_initial_world_size=divides_by_all):
            for batch in batches[: size - rank]:
                optimizers[0].zero_grad()
                model(batch[rank]).square().backward()
                optimizers[0].step()
        for step, batch in enumerate(batches):
            optimizers[1].zero_grad()
            total = alone(batch[: size - step]).square().sum()
            (total / (size if divides_by_all else size - step)).backward()
            optimizers[1].step()
        assert_same_state(model.module, alone)
    if size > 1:
        hasty = model.join(throw_on_early_termination=True)
        with pytest.raises(RuntimeError, match="exhausted inputs"), hasty:
            if rank:
                model(batches[0, 0])


def check_copies_and_pickles(rank, size):
    model, file = DDP(nn.Linear(1, 1)), io.BytesIO()
    torch.save(model, file)
    for twin in (copy.deepcopy(model), torch.load(io.BytesIO(file.getvalue()), weights_only=False)):
        twin(torch.tensor([rank + 1.0])).backward()
        assert twin.module.weight.grad.item() == pytest.approx((size + 1) / 2)
    assert model.module.weight.grad is None


def check_different_models_are_refused(rank, size):
    if size > 1:
        with pytest.raises(RuntimeError, match=r"weight is .* on rank"):
            DDP(nn.Linear(2, 1 + rank))
        with pytest.raises(RuntimeError, match="parameters and buffers"):
            DDP(nn.Linear(2, 2, rank == 0))


def check_loader_workers_share_the_data_out(rank, size):
    data, seen = TensorDataset(torch.arange(4 * size)), torch.zeros(4 * size)
    for (batch,) in DataLoader(data, 2, sampler=DistributedSampler(data), num_workers=2):
        seen[batch] += 1
        dist.barrier()
    dist.all_reduce(seen)
    assert seen.tolist() == [1] * (4 * size)
