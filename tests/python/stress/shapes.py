"""Tensors that are resized, repointed, or cut into very many pieces."""

import gc
import time

import numpy as np

import rushlight as torch
from stress.support import MEMORY_CAP, refused, scenario


@scenario()
def set_out_of_bounds():
    """set_ before the start of a storage is refused, and past its end grows it."""
    source, x = torch.ones(4), torch.zeros(2)
    refused(x.set_, source.untyped_storage(), -1, (2,), (1,))
    refused(x.set_, source.untyped_storage(), 0, (2,), (-1,))
    refused(x.set_, source.untyped_storage(), 0, (5,), (2**62,))
    x.set_(source.untyped_storage(), 0, (10_000_000,), (1,)).fill_(2)
    assert x.sum().item() == 20_000_000
    assert source.tolist() == [2] * 4


@scenario(linux_only=True)
def failed_resize_changes_nothing():
    """A resize_ that cannot be done leaves the tensor as it was."""
    x = torch.ones(4)
    for size in (-1, MEMORY_CAP, 2**62):
        refused(x.resize_, size)
        assert x.tolist() == [1] * 4


@scenario()
def resize_while_numpy_shares():
    """A tensor cannot outgrow the memory that it shares with an array."""
    owner, array = torch.ones(100_000), np.ones(100_000, dtype=np.float32)
    shared = owner.numpy()
    refused(owner.resize_, 10_000_000)
    assert shared.sum() == 100_000
    refused(torch.from_numpy(array).resize_, 10_000_000)


@scenario()
def resize_while_view_shares():
    """A view follows its base's storage when the base grows or shrinks."""
    base = torch.ones(100_000)
    view = base[-3:]
    base.resize_(10_000_000).fill_(2)
    assert view.tolist() == [2] * 3
    base.resize_(1)
    assert view.tolist() == [2] * 3


def check_linear(work, size):
    """Ten times the size may cost 30 times the CPU time, where quadratic would be 100."""

    def seconds(count):
        start = time.process_time()
        work(count)
        return time.process_time() - start

    torch.set_num_threads(1)
    limit = 30 * max(min(seconds(size) for _ in range(3)), 0.005)
    assert any(seconds(10 * size) <= limit for _ in range(3))


@scenario()
def cat_grows_linearly():
    """cat of very many tensors, with backward."""

    def work(count):
        torch.cat([torch.ones(4, requires_grad=True) for _ in range(count)]).sum().backward()

    check_linear(work, 3_000)


@scenario()
def long_list_grows_linearly():
    """tensor() from a long list of pairs, and back."""
    gc.disable()  # Python's collector is not linear itself
    check_linear(lambda count: torch.tensor([[1.0, 2]] * count).tolist(), 30_000)


@scenario()
def row_loop_grows_linearly():
    """Backward through x[i] for each row."""

    def work(count):
        x = torch.ones(count, 64, requires_grad=True)
        sum(x[i].sum() for i in range(count)).backward()

    check_linear(work, 1_000)


@scenario()
def pieces_grow_linearly():
    """Backward through unbind and split, also when it is itself recorded."""

    def work(count):
        x = torch.ones(count, 64, requires_grad=True)
        for pieces in (x.unbind(), x.split(1)):
            total = sum(piece.sum() for piece in pieces)
            torch.autograd.grad(total, x, retain_graph=True)
            torch.autograd.grad(total, x, create_graph=True)

    check_linear(work, 1_000)


@scenario()
def resizing_grows_linearly():
    """A tensor that grows one row at a time is not copied each time."""

    def work(count):
        x = torch.empty(0)
        for rows in range(count):
            x.resize_(rows, 64)

    check_linear(work, 5_000)
