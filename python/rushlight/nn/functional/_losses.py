"""Losses. `size_average` and `reduce` are the older way to choose a reduction."""

import warnings
from collections.abc import Callable, Sequence

from rushlight import _C
from rushlight._core._overriding import overridable
from rushlight._core._tensor import Tensor


def _chosen(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        reduction = "none"
    else:
        reduction = "mean" if size_average is None or size_average else "sum"
    warnings.warn(f"size_average and reduce are deprecated; pass {reduction=}", stacklevel=3)
    return reduction


@overridable
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared error."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_mse_loss(input, target, reduction, weight)


@overridable
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute error."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_l1_loss(input, target, reduction, weight)


@overridable
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute error, rounded off within beta of zero."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_smooth_l1_loss(input, target, reduction, beta)


@overridable
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Half the squared error up to delta, and a straight line beyond."""
    return _C._nn_huber_loss(input, target, reduction, delta, weight)


@overridable
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability that the input gives each target class."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_nll_loss(input, target, weight, ignore_index, reduction)


@overridable
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of logits with classes, or with probabilities."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing)


@overridable
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross-entropy of two probabilities."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_binary_cross_entropy(input, target, weight, reduction)


@overridable
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """binary_cross_entropy of sigmoid(input), without its rounding."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_binary_cross_entropy_with_logits(input, target, weight, reduction, pos_weight)


@overridable
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target * (log(target) - input). The reduction 'batchmean' gives the divergence."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_kl_div(input, target, reduction, log_target)


@overridable
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-likelihood of counts, given their rates."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_poisson_nll_loss(input, target, log_input, full, eps, reduction)


@overridable
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """log(1 + exp(-target * input))."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_soft_margin_loss(input, target, reduction)


@overridable
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross-entropy of logits, averaged over the classes."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_multilabel_soft_margin_loss(input, target, weight, reduction)


@overridable
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The input where the target is 1, and relu(margin - input) where it is -1."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_hinge_embedding_loss(input, target, margin, reduction)


@overridable
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """relu(margin - target * (input1 - input2))."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_margin_ranking_loss(input1, input2, target, margin, reduction)


@overridable
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """1 - cosine where the target is 1, and relu(cosine - margin) where it is -1."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_cosine_embedding_loss(input1, input2, target, margin, reduction)


@overridable
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far the negative falls short of being a margin further away than the positive."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, reduction)


@overridable
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-likelihood of the target under normal distributions."""
    variance = var if isinstance(var, Tensor) else _C.full_like(input, var)
    return _C._nn_gaussian_nll_loss(input, target, variance, full, eps, reduction)


@overridable
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """triplet_margin_loss, with any function as the distance."""
    if distance_function is None:
        return triplet_margin_loss(
            anchor, positive, negative, margin, swap=swap, reduction=reduction
        )
    if margin <= 0:
        raise ValueError(f"triplet_margin_with_distance_loss: {margin=} must be positive")
    near, far = distance_function(anchor, positive), distance_function(anchor, negative)
    if swap:
        far = far.minimum(distance_function(positive, negative))
    near, far = _C.broadcast_tensors(near, far)
    return _C._nn_margin_ranking_loss(far, near, _C.ones_like(far), margin, reduction)


@overridable
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far the target's score falls short of leading each other class by the margin."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_multi_margin_loss(input, target, p, margin, weight, reduction)


@overridable
def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """multi_margin_loss for several classes, which each row of the target lists up to a -1."""
    reduction = _chosen(size_average, reduce, reduction)
    return _C._nn_multilabel_margin_loss(input, target, reduction)


def _listed(lengths: Tensor | Sequence[int]) -> Sequence[int]:
    return lengths.flatten().tolist() if isinstance(lengths, Tensor) else lengths


@overridable
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability of each target, over all of its alignments with the input."""
    lengths = _listed(input_lengths), _listed(target_lengths)
    return _C._nn_ctc_loss(log_probs, targets, *lengths, blank, reduction, zero_infinity)
