"""Products with a Jacobian, and whole Jacobians, from a graph that is already recorded."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight import _C
from rushlight._core._tensor import Tensor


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


def stack_rows(rows: Sequence[Tensor], leading: Sequence[int], model: Tensor) -> Tensor:
    """Tensors like `model`, of which there may be none, as one with these leading sizes."""
    shape = (*leading, *model.shape)
    if not rows:
        return _C.zeros(shape, dtype=model.dtype, device=model.device)
    return _C.stack(rows).reshape(shape)


def jacobian_rows(
    output: Tensor, inputs: Sequence[Tensor], create_graph: bool
) -> tuple[tuple[Tensor, ...], Sequence[Tensor | None]]:
    """The Jacobian with respect to each input, and the last row, where None shows independence."""
    rows = []
    row: Sequence[Tensor | None] = inputs
    for position in range(output.numel()):
        row = pull_back([output], inputs, [unit_like(output, position)], create_graph)
        rows.append(or_zeros(row, inputs))
    blocks = (stack_rows([r[i] for r in rows], output.shape, x) for i, x in enumerate(inputs))
    return tuple(blocks), row
