"""Layers with weights, normalization and resizing."""

import warnings
from collections.abc import Sequence

from rushlight import _C
from rushlight._core._overriding import overridable
from rushlight._core._tensor import Tensor

batch_norm = _C._nn_batch_norm
bilinear = _C.bilinear
channel_shuffle = _C.channel_shuffle
conv1d = _C.conv1d
conv2d = _C.conv2d
conv3d = _C.conv3d
conv_transpose1d = _C.conv_transpose1d
conv_transpose2d = _C.conv_transpose2d
conv_transpose3d = _C.conv_transpose3d
cosine_similarity = _C.cosine_similarity
fold = _C._nn_fold
group_norm = _C._nn_group_norm
instance_norm = _C._nn_instance_norm
layer_norm = _C.layer_norm
linear = _C._nn_linear
local_response_norm = _C._nn_local_response_norm
one_hot = _C._nn_one_hot
pad = _C._nn_pad
pairwise_distance = _C.pairwise_distance
pdist = _C.pdist
pixel_shuffle = _C.pixel_shuffle
pixel_unshuffle = _C.pixel_unshuffle
rms_norm = _C.rms_norm
scaled_dot_product_attention = _C._nn_scaled_dot_product_attention
unfold = _C._nn_unfold

_Size = int | Sequence[int] | None
_Factor = float | Sequence[float] | None


@overridable
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of weight that the input names. Row `padding_idx` gets no gradient.

    With `sparse`, the weight's gradient holds only the rows that were looked up.
    """
    return _C._nn_embedding(
        input, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
    )


@overridable
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or max of each bag of rows: a row of a 2-D input, or a run of a 1-D one."""
    if sparse and weight.requires_grad and weight.ndim == 2 and _C.is_grad_enabled():
        # The bags are filled from a table of only the rows that they name.
        padding = None if padding_idx is None else padding_idx + len(weight) * (padding_idx < 0)
        rows, input = input.unique(return_inverse=True)
        weight = _C._nn_embedding(rows, weight, padding_idx, max_norm, norm_type, False, True)
        places = [] if padding is None else _C.where(rows == padding)[0].tolist()
        max_norm, padding_idx = None, places[0] if places else None
    return _C._nn_embedding_bag(
        input,
        weight,
        offsets,
        max_norm,
        norm_type,
        scale_grad_by_freq,
        mode,
        per_sample_weights,
        include_last_offset,
        padding_idx,
    )


@overridable
def normalize(
    input: Tensor, p: float = 2.0, dim: _Size = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Scales vectors to length 1."""
    return _C._nn_normalize(input, p, dim, eps, out=out)


@overridable
def interpolate(
    input: Tensor,
    size: _Size = None,
    scale_factor: _Factor = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes a batch of images to `size`, or by `scale_factor`."""
    rank = input.dim() - 2
    if size is not None and not isinstance(size, Sequence):
        size = [size] * rank
    if scale_factor is not None and not isinstance(scale_factor, Sequence):
        scale_factor = [scale_factor] * rank
    return _C._nn_interpolate(
        input, size, scale_factor, mode, align_corners, bool(recompute_scale_factor), antialias
    )


@overridable
def upsample(
    input: Tensor,
    size: _Size = None,
    scale_factor: _Factor = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """An older name of interpolate."""
    return interpolate(input, size, scale_factor, mode, align_corners)


@overridable
def upsample_nearest(input: Tensor, size: _Size = None, scale_factor: _Factor = None) -> Tensor:
    """interpolate in the mode 'nearest'."""
    return interpolate(input, size, scale_factor)


@overridable
def upsample_bilinear(input: Tensor, size: _Size = None, scale_factor: _Factor = None) -> Tensor:
    """interpolate in the mode 'bilinear', with aligned corners."""
    return interpolate(input, size, scale_factor, "bilinear", True)


def _corners_aligned(name: str, align_corners: bool | None) -> bool:
    if align_corners is None:
        warnings.warn(
            f"{name}: align_corners defaults to False; code from before PyTorch 1.3 needs True",
            stacklevel=3,
        )
    return bool(align_corners)


@overridable
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Reads images at the points of a grid, whose coordinates run from -1 to 1, x first."""
    aligned = _corners_aligned("grid_sample", align_corners)
    return _C._nn_grid_sample(input, grid, mode, padding_mode, aligned)


@overridable
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid with which grid_sample applies a batch of affine maps."""
    return _C._nn_affine_grid(theta, size, _corners_aligned("affine_grid", align_corners))
