"""Batch normalization by the statistics of all the ranks' batches together."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import _C, distributed
from rushlight._core._tensor import Tensor
from rushlight.autograd.function import Function, once_differentiable
from rushlight.distributed import ProcessGroup


def _other_dims(input: Tensor) -> list[int]:
    return [0, *range(2, input.ndim)]


def _per_channel(values: Tensor, input: Tensor) -> Tensor:
    return values.view(-1, *[1] * (input.ndim - 2))


def _joint_statistics(input: Tensor, group: ProcessGroup) -> tuple[int, Tensor, Tensor]:
    """The count, mean and biased variance of each channel. A rank's batch may be empty."""
    channels = input.shape[1]
    mine = _C.zeros(3, channels, dtype=rushlight.float64, device="cpu")
    if input.numel():
        mine[0] = input.numel() // channels
        mine[2], mine[1] = (x.cpu() for x in _C.var_mean(input, _other_dims(input), correction=0))
    everyones = mine.new_empty(group.size(), 3, channels)
    distributed.all_gather_into_tensor(everyones, mine, group)
    counts, means, variances = everyones.unbind(1)
    count = int(counts[:, 0].sum())
    if count < 2:
        raise ValueError(f"SyncBatchNorm: Expected more than 1 value per channel, got {count}")
    mean = (counts * means).sum(0) / count
    variance = (counts * (variances + (means - mean).square())).sum(0) / count
    return count, mean.to(input), variance.to(input)


class _Standardise(Function):
    """The mean and variance are given, but differentiated as functions of every rank's input."""

    @staticmethod
    def forward(
        ctx: Any, input: Tensor, mean: Tensor, scale: Tensor, count: int, group: ProcessGroup
    ) -> Tensor:
        ctx.count, ctx.group = count, group
        ctx.save_for_backward(input, mean, scale)
        return (input - mean).mul_(scale)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        input, mean, scale = ctx.saved_tensors
        standard, dims = (input - mean).mul_(scale), _other_dims(input)
        sums = _C.stack([grad.sum(dims), (grad * standard).sum(dims)])
        distributed.all_reduce(sums, group=ctx.group)
        shift, slope = (_per_channel(total / ctx.count, input) for total in sums)
        return (grad - shift).sub_(standard.mul_(slope)).mul_(scale), None, None, None, None


def synchronized_batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    eps: float,
    group: ProcessGroup,
) -> Tensor:
    """`functional.batch_norm` in training, as if the group's batches were joined."""
    wide = input.to(_C.promote_types(input.dtype, rushlight.float32))
    count, mean, variance = _joint_statistics(wide.detach(), group)
    if running_mean is not None and running_var is not None:
        running_mean.data.lerp_(mean.to(running_mean), momentum)
        running_var.data.lerp_((variance * (count / (count - 1))).to(running_var), momentum)
    scale = _per_channel((variance + eps).rsqrt(), input)
    result: Tensor = _Standardise.apply(wide, _per_channel(mean, input), scale, count, group)
    if weight is not None:
        result = result * _per_channel(weight, input)
    if bias is not None:
        result = result + _per_channel(bias, input)
    return result.to(input.dtype)
