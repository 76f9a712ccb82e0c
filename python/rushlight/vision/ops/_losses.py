"""The losses of detectors."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.vision.ops import boxes

__all__ = [
    "complete_box_iou_loss",
    "distance_box_iou_loss",
    "generalized_box_iou_loss",
    "sigmoid_focal_loss",
]


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}")
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" and losses.numel() else losses.sum()


def sigmoid_focal_loss(
    inputs: Tensor, targets: Tensor, alpha: float = 0.25, gamma: float = 2, reduction: str = "none"
) -> Tensor:
    """Binary cross-entropy that discounts easy cases. `alpha` weighs the positives, unless -1."""
    if not 0 <= alpha <= 1 and alpha != -1:
        raise ValueError(f"sigmoid_focal_loss: alpha must be from 0 to 1, or -1, not {alpha}")
    miss = inputs.sigmoid() * (1 - targets) + (-inputs).sigmoid() * targets
    losses = F.binary_cross_entropy_with_logits(inputs, targets, reduction="none") * miss**gamma
    weights = 1 if alpha < 0 else alpha * targets + (1 - alpha) * (1 - targets)
    return _reduced(losses * weights, reduction)


def generalized_box_iou_loss(
    boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7
) -> Tensor:
    """1 less `generalized_box_iou`, of each box with its partner."""
    return _reduced(
        1 - boxes._generalized(boxes._widened(boxes1), boxes._widened(boxes2), eps), reduction
    )


def distance_box_iou_loss(
    boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7
) -> Tensor:
    """1 less `distance_box_iou`, of each box with its partner."""
    return _reduced(
        1 - boxes._distance(boxes._widened(boxes1), boxes._widened(boxes2), eps, eps)[0], reduction
    )


def complete_box_iou_loss(
    boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7
) -> Tensor:
    """1 less `complete_box_iou`, of each box with its partner."""
    return _reduced(
        1 - boxes._complete(boxes._widened(boxes1), boxes._widened(boxes2), eps, eps), reduction
    )
