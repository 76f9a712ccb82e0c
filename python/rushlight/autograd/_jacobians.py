"""Products with a Jacobian, and whole Jacobians."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight.autograd._mapping import over_rows


def pull_back(
    outputs: Sequence[Tensor | None],
    inputs: Sequence[Tensor],
    vectors: Sequence[Tensor | None],
    create_graph: bool = False,
    retain_graph: bool = True,
) -> Sequence[Tensor | None]:
    """Like `grad`, but outputs may be constants. None stands for an input that none depends on."""
    live = [i for i, output in enumerate(outputs) if output is not None and output.requires_grad]
    if not live or not inputs:
        return (None,) * len(inputs)
    roots, seeds = [outputs[i] for i in live], [vectors[i] for i in live]
    return _C._grad(roots, inputs, seeds, retain_graph or create_graph, create_graph, True)


def or_zeros(grads: Sequence[Tensor | None], inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """The gradients, with zeros in place of each that is None."""
    return tuple(_C.zeros_like(x) if g is None else g for g, x in zip(grads, inputs, strict=True))


def unit_like(model: Tensor, position: int, value: complex = 1) -> Tensor:
    """Zeros, but for the element at this position in row-major order."""
    flat = _C.zeros(model.numel(), dtype=model.dtype, device=model.device)
    flat[position] = value
    return flat.view(model.shape)


def jacobian_rows(
    output: Tensor, inputs: Sequence[Tensor], create_graph: bool, chunk_size: int | None
) -> list[Tensor | None]:
    """The Jacobian with respect to each input, or None if the output does not depend on it.

    One backward pass finds `chunk_size` rows, or all of them.
    """
    count = output.numel()
    columns = _C.arange(count, device=output.device)

    def row(position: list[Tensor]) -> Sequence[Tensor | None]:
        unit = (columns == position[0]).to(output.dtype).view(output.shape)
        return pull_back([output], inputs, [unit], create_graph)

    blocks = over_rows(row, [columns], chunk_size=chunk_size)
    return [
        None if block is None else block.reshape((*output.shape, *x.shape))
        for block, x in zip(blocks, inputs, strict=True)
    ]


def or_zero_blocks(
    blocks: Sequence[Tensor | None], output: Tensor, inputs: Sequence[Tensor]
) -> list[Tensor]:
    return [
        _C.zeros((*output.shape, *x.shape), dtype=x.dtype, device=x.device)
        if block is None
        else block
        for block, x in zip(blocks, inputs, strict=True)
    ]


def jacobian_columns(
    push: Callable[[list[Tensor]], Sequence[Any]], inputs: Sequence[Tensor], randomness: str
) -> list[Any]:
    """For each tangent that `push` gives for those of the inputs, its Jacobian by each input.

    Whatever else `push` gives is passed on, as `over_rows` does.
    """
    counts = [x.numel() for x in inputs]
    basis = _C.eye(sum(counts), dtype=inputs[0].dtype, device=inputs[0].device).split(counts, 1)
    directions = [
        part.to(x).reshape((sum(counts), *x.shape)) for part, x in zip(basis, inputs, strict=True)
    ]

    def blocks(stacked: Tensor) -> list[Tensor]:
        parts = zip(stacked.movedim(0, -1).split(counts, -1), inputs, strict=True)
        return [part.reshape((*stacked.shape[1:], *x.shape)) for part, x in parts]

    found = over_rows(push, directions, randomness)
    return [blocks(entry) if isinstance(entry, Tensor) else entry for entry in found]
