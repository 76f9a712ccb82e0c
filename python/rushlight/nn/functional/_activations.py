"""Activations and dropout."""

import warnings

from rushlight import _C
from rushlight._core._overriding import overridable
from rushlight._core._tensor import Tensor
from rushlight._core._types import dtype as DType

celu_ = _C.celu_
dropout = _C._nn_dropout
elu = _C._nn_elu
elu_ = _C._nn_elu_
gelu = _C._nn_gelu
glu = _C._nn_glu
hardshrink = _C.hardshrink
hardswish = _C._nn_hardswish
hardtanh_ = _C._nn_hardtanh_
leaky_relu = _C._nn_leaky_relu
leaky_relu_ = _C._nn_leaky_relu_
logsigmoid = _C._nn_logsigmoid
prelu = _C.prelu
relu = _C._nn_relu
relu6 = _C._nn_relu6
relu_ = _C.relu_
rrelu_ = _C.rrelu_
selu_ = _C.selu_
sigmoid = _C.sigmoid
silu = _C._nn_silu
softplus = _C._nn_softplus
softshrink = _C._nn_softshrink
softsign = _C._nn_softsign
tanh = _C.tanh
tanhshrink = _C._nn_tanhshrink
threshold_ = _C.threshold_


@overridable
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """A leaky_relu with random slopes in training, and otherwise with their mean."""
    return (rrelu_ if inplace else _C.rrelu)(input, lower, upper, training)


@overridable
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """alpha * elu(x / alpha)."""
    return (celu_ if inplace else _C.celu)(input, alpha)


@overridable
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """An elu scaled to keep the mean and variance."""
    return (selu_ if inplace else _C.selu)(input)


@overridable
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(softplus(x))."""
    return (_C._nn_mish_ if inplace else _C._nn_mish)(input)


@overridable
def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Limits the elements to a range."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} cannot be greater than max_val {max_val}")
    return (hardtanh_ if inplace else _C._nn_hardtanh)(input, min_val, max_val)


@overridable
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """x / 6 + 1 / 2, within [0, 1]."""
    return (_C._nn_hardsigmoid_ if inplace else _C._nn_hardsigmoid)(input)


@overridable
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """Replaces the elements up to the threshold by value."""
    return (threshold_ if inplace else _C.threshold)(input, threshold, value)


def _class_dim(name: str, input: Tensor, dim: int | None, stacklevel: int) -> int:
    if dim is not None:
        return dim
    warnings.warn(
        f"Implicit dimension choice for {name} is deprecated; pass dim=", stacklevel=stacklevel
    )
    return 0 if input.dim() in (0, 1, 3) else 1


@overridable
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """exp(x) / sum(exp(x)) along a dimension."""
    return input.softmax(_class_dim("softmax", input, dim, _stacklevel), dtype)


@overridable
def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """softmax(-x)."""
    return (-input).softmax(_class_dim("softmin", input, dim, _stacklevel), dtype)


@overridable
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """The logarithm of softmax, without its underflow."""
    return input.log_softmax(_class_dim("log_softmax", input, dim, _stacklevel), dtype)


@overridable
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A differentiable sample of the classes; one-hot if `hard`."""
    if eps != 1e-10:
        warnings.warn("gumbel_softmax: eps is deprecated and has no effect", stacklevel=2)
    return _C._nn_gumbel_softmax(logits, tau, bool(hard), dim)


def _drop_channels(input: Tensor, batched: bool, p: float, training: bool, inplace: bool) -> Tensor:
    drop = _C.feature_dropout_ if inplace else _C.feature_dropout
    if batched:
        return drop(input, p, training)
    result = drop(input.unsqueeze(0), p, training)
    return input if inplace else result.squeeze(0)


@overridable
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Zeroes whole channels of (N, C, L) or (C, L)."""
    if input.dim() not in (2, 3):
        raise RuntimeError(f"dropout1d: expected a 2D or 3D input, not {list(input.shape)}")
    return _drop_channels(input, input.dim() == 3, p, training, inplace)


@overridable
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Zeroes whole channels of (N, C, H, W)."""
    if input.dim() != 4:
        warnings.warn(f"dropout2d: the {input.dim()}D input is read as (N, C, ...)", stacklevel=2)
    return _drop_channels(input, True, p, training, inplace)


@overridable
def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Zeroes whole channels of (N, C, D, H, W) or (C, D, H, W)."""
    if input.dim() not in (4, 5):
        warnings.warn(f"dropout3d: the {input.dim()}D input is read as (C, ...)", stacklevel=2)
    return _drop_channels(input, input.dim() == 5, p, training, inplace)


@overridable
def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Dropout that keeps the mean and variance of selu's outputs."""
    return (_C.alpha_dropout_ if inplace else _C.alpha_dropout)(input, p, training)


@overridable
def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """alpha_dropout of whole channels."""
    return (_C.feature_alpha_dropout_ if inplace else _C.feature_alpha_dropout)(input, p, training)
