"""What losses share: a reduction, and perhaps weights."""

from __future__ import annotations

import warnings

from rushlight._core._tensor import Tensor
from rushlight.nn.modules.module import Module


class _Loss(Module):
    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        if size_average is not None or reduce is not None:
            reduction = "mean" if size_average is None or size_average else "sum"
            reduction = reduction if reduce is None or reduce else "none"
            warnings.warn(f"size_average and reduce are deprecated; use {reduction=}", stacklevel=2)
        self.reduction = reduction


class _WeightedLoss(_Loss):
    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)
