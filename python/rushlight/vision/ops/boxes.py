"""Boxes, as rows of (x1, y1, x2, y2)."""

from __future__ import annotations

import math

import rushlight
from rushlight import Tensor

__all__ = [
    "batched_nms",
    "box_area",
    "box_convert",
    "box_iou",
    "clip_boxes_to_image",
    "complete_box_iou",
    "distance_box_iou",
    "generalized_box_iou",
    "masks_to_boxes",
    "nms",
    "remove_small_boxes",
]

_FORMATS = "xyxy", "xywh", "cxcywh"
_NMS_BLOCK = 256  # the boxes that are settled among themselves, before they thin out the rest


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Between two corners ("xyxy"), a corner and a size ("xywh"), and a centre and a size."""
    if in_fmt not in _FORMATS or out_fmt not in _FORMATS:
        raise ValueError(f"box_convert: {in_fmt!r} and {out_fmt!r} must be among {_FORMATS}")
    if in_fmt == out_fmt:
        return boxes.clone()
    first, second = boxes.split(2, -1)
    if in_fmt != "xyxy":
        is_centre = in_fmt == "cxcywh"
        first, second = (
            (first - second / 2, first + second / 2) if is_centre else (first, first + second)
        )
    if out_fmt != "xyxy":
        first, second = (first + second) / 2 if out_fmt == "cxcywh" else first, second - first
    return rushlight.cat([first, second], -1)


def _widened(boxes: Tensor) -> Tensor:
    """Areas overflow a narrow dtype."""
    least = rushlight.float32 if boxes.is_floating_point() else rushlight.int32
    return boxes.to(rushlight.promote_types(boxes.dtype, least))


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


def _sides(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """Of each box."""
    return _area(_sides(box_convert(_widened(boxes), fmt, "xyxy")))


# These compare the boxes that broadcast together.


def _overlap(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    shared = _area((a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0))
    return shared, _area(_sides(a)) + _area(_sides(b)) - shared


def _hull_sides(a: Tensor, b: Tensor) -> Tensor:
    return (a[..., 2:].maximum(b[..., 2:]) - a[..., :2].minimum(b[..., :2])).clamp(min=0)


def _generalized(a: Tensor, b: Tensor, eps: float) -> Tensor:
    (shared, union), hull = _overlap(a, b), _area(_hull_sides(a, b))
    return shared / (union + eps) - (hull - union) / (hull + eps)


def _distance(a: Tensor, b: Tensor, eps: float, union_eps: float) -> tuple[Tensor, Tensor]:
    shared, union = _overlap(a, b)
    iou, gap = shared / (union + union_eps), (a[..., :2] + a[..., 2:] - b[..., :2] - b[..., 2:]) / 2
    return iou - gap.square().sum(-1) / (_hull_sides(a, b).square().sum(-1) + eps), iou


def _complete(a: Tensor, b: Tensor, eps: float, union_eps: float) -> Tensor:
    score, iou = _distance(a, b, eps, union_eps)
    first, second = ((sides[..., 0] / sides[..., 1]).atan() for sides in map(_sides, (a, b)))
    misfit = ((first - second) * (2 / math.pi)).square()
    return score - (misfit / (1 - iou + misfit + eps)).detach() * misfit


def _pairs(boxes1: Tensor, boxes2: Tensor) -> tuple[Tensor, Tensor]:
    return _widened(boxes1).unsqueeze(-2), _widened(boxes2).unsqueeze(-3)


def _box_inter_union(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> tuple[Tensor, Tensor]:
    return _overlap(*_pairs(box_convert(boxes1, fmt, "xyxy"), box_convert(boxes2, fmt, "xyxy")))


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """For each pair, the area of the intersection over that of the union."""
    shared, union = _box_inter_union(boxes1, boxes2, fmt)
    return shared / union


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou`, less the share of the box around both that neither covers."""
    return _generalized(*_pairs(boxes1, boxes2), 0)


def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`box_iou`, less a penalty for the distance between the centres."""
    return _distance(*_pairs(boxes1, boxes2), eps, 0)[0]


def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`distance_box_iou`, less a penalty for differing proportions."""
    return _complete(*_pairs(boxes1, boxes2), eps, 0)


def _survivors(boxes: Tensor, scores: Tensor, groups: Tensor | None, threshold: float) -> Tensor:
    if boxes.ndim != 2 or boxes.size(1) != 4 or scores.shape != boxes.shape[:1]:
        raise RuntimeError(
            f"nms: needs shapes [n, 4] and [n], not {list(boxes.shape)} and {list(scores.shape)}"
        )
    boxes = _widened(boxes.detach())

    def suppresses(better: Tensor, worse: Tensor) -> Tensor:
        shared, union = _overlap(*_pairs(boxes[better], boxes[worse]))
        is_near = shared / union > threshold
        return is_near if groups is None else is_near & (groups[better, None] == groups[worse])

    rest = scores.detach().argsort(descending=True, stable=True)
    kept = [rest[:0]]
    while len(rest):
        block, rest = rest[:_NMS_BLOCK], rest[_NMS_BLOCK:]
        rows = suppresses(block, block).triu(1).cpu()
        is_out = rows.new_zeros(len(block))
        for place in rows.any(1).nonzero().flatten().tolist():
            if not is_out[place]:
                is_out |= rows[place]
        kept.append(block[~is_out])
        rest = rest[~suppresses(kept[-1], rest).any(0)]
    return rushlight.cat(kept)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The indices, best first, of the boxes that no better survivor overlaps by more than that."""
    return _survivors(boxes, scores, None, iou_threshold)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms`, in which only boxes of one category compete."""
    return _survivors(boxes, scores, idxs, iou_threshold)


def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """The indices of the boxes whose sides are both at least this long."""
    return (_sides(boxes) >= min_size).all(-1).nonzero()[:, 0]


def clip_boxes_to_image(boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """Moves each corner into an image of this height and width."""
    return boxes.clamp(min=0).minimum(boxes.new_tensor([size[1], size[0]] * 2))


def masks_to_boxes(masks: Tensor) -> Tensor:
    """For each (H, W) mask, the first and last column and row that it touches; zeros if none."""
    touched = (masks != 0).any(1).byte(), (masks != 0).any(2).byte()
    lasts = [(x.size(1) - 1 - x.flip(1).argmax(1)) * x.any(1) for x in touched]
    return rushlight.stack([*(x.argmax(1) for x in touched), *lasts], 1).float()
