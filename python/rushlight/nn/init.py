"""Ways to fill a tensor with starting values. Each works in place, unseen by autograd."""

from __future__ import annotations

import math
import warnings

import rushlight
from rushlight._C import Generator
from rushlight._core._grad_mode import no_grad
from rushlight._core._overriding import overridable
from rushlight._core._tensor import Tensor
from rushlight._imports import _lazy

_LINEAR = ("linear", "sigmoid", *(f"conv{t}{n}d" for t in ("", "_transpose") for n in "123"))
_GAINS = {**dict.fromkeys(_LINEAR, 1), "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps a signal's variance through `nonlinearity`; `param` is its slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, int | float):
            raise ValueError(f"calculate_gain: negative_slope {param!r} not a valid number")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: Unsupported nonlinearity {nonlinearity!r}")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if len(tensor.shape) < 2:
        raise ValueError("Fan in and fan out can not be computed with fewer than 2 dimensions")
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"Mode {mode!r} not supported; use 'fan_in' or 'fan_out'")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


@overridable
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fills the tensor with `val`, and returns it."""
    with no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fills the tensor with zeros, and returns it."""
    with no_grad():
        return tensor.zero_()


def ones_(tensor: Tensor) -> Tensor:
    """Fills the tensor with ones, and returns it."""
    with no_grad():
        return tensor.fill_(1)


@overridable
def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fills the tensor with uniform draws between `a` and `b`, and returns it."""
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


@overridable
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fills the tensor with normal draws, and returns it."""
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Normal values, drawn again until they lie in [a, b]."""
    if not a <= b:
        raise RuntimeError(f"trunc_normal_: a must not exceed b, but they are {a} and {b}")
    if not a - 2 * std <= mean <= b + 2 * std:
        warnings.warn("trunc_normal_: mean is more than 2 std from [a, b]", stacklevel=2)
    below, above = (math.erf((end - mean) / std / math.sqrt(2)) for end in (a, b))
    log_peak = -0.5 * ((min(max(mean, a), b) - mean) / std) ** 2

    def propose() -> tuple[Tensor, Tensor]:
        """Candidates, and which of them to reject."""
        values = rushlight.empty_like(tensor)
        if (above - below) / 2 > 0.3:
            values.normal_(mean, std, generator=generator)
            return values, (values < a) | (values > b)
        # Few normal values would land in the interval, so thin out uniform ones.
        values.uniform_(a, b, generator=generator)
        chance = rushlight.empty_like(tensor).uniform_(generator=generator)
        return values, chance.log() > -0.5 * ((values - mean) / std) ** 2 - log_peak

    with no_grad():
        result, pending = propose()
        while not tensor.is_meta and pending.any():
            values, rejected = propose()
            result = rushlight.where(pending, values, result)
            pending &= rejected
        return tensor.copy_(result)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor)))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform values with variance `2 * gain**2 / (fan_in + fan_out)`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal values with variance `2 * gain**2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    fan = _calculate_correct_fan(tensor, mode)
    return calculate_gain(nonlinearity, slope) / math.sqrt(max(fan, 1))


@overridable
def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform values with variance `gain**2 / fan`, where `a` is the slope of a leaky ReLU."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal values with variance `gain**2 / fan`, where `a` is the slope of a leaky ReLU."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def _check_rank(function: str, tensor: Tensor, ranks: range) -> None:
    if len(tensor.shape) not in ranks:
        raise ValueError(f"{function}: a tensor with {tensor.ndim} dimensions is not supported")


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Random orthonormal rows or columns, with the dimensions after the first flattened."""
    _check_rank("orthogonal_", tensor, range(2, 65))
    if tensor.numel() == 0:
        return tensor
    with no_grad():
        matrix = tensor.new_empty(tensor.flatten(1).shape).normal_(generator=generator)
        is_wide = matrix.shape[0] < matrix.shape[1]
        q, r = rushlight.linalg.qr(matrix.T if is_wide else matrix)
        q = q * r.diagonal().sign()  # which makes every orthogonal matrix equally likely
        return tensor.copy_((q.T if is_wide else q).reshape(tensor.shape)).mul_(gain)


def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix."""
    _check_rank("eye_", tensor, range(2, 3))
    with no_grad():
        tensor.zero_().diagonal().fill_(1)
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """The weight of a convolution that passes on as many channels as it can, unchanged."""
    _check_rank("dirac_", tensor, range(3, 6))
    if tensor.shape[0] % groups:
        raise ValueError(f"dirac_: dim 0, of size {tensor.shape[0]}, must be divisible by groups")
    with no_grad():
        centres = tensor.zero_()[(..., *(size // 2 for size in tensor.shape[2:]))]
        centres.unflatten(0, (groups, -1)).diagonal(0, 1, 2).fill_(1)
    return tensor


def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Normal values, with the fraction `sparsity` of each column set to zero."""
    _check_rank("sparse_", tensor, range(2, 3))
    rows, columns = tensor.shape
    with no_grad():
        tensor.normal_(0, std, generator=generator)
        for column in range(columns):
            tensor[rushlight.randperm(rows)[: math.ceil(sparsity * rows)], column] = 0
    return tensor


# The names from before PyTorch 0.4.
constant = constant_
dirac = dirac_
eye = eye_
kaiming_normal = kaiming_normal_
kaiming_uniform = kaiming_uniform_
normal = normal_
orthogonal = orthogonal_
sparse = sparse_
uniform = uniform_
xavier_normal = xavier_normal_
xavier_uniform = xavier_uniform_


def _follow_alias() -> None:
    """A mode that skips initialisation knows these functions by their module's name."""
    for value in globals().values() if rushlight.__name__ == "torch" else ():
        if getattr(value, "__module__", None) == __name__:
            value.__module__ = "torch.nn.init"


_follow_alias()
_lazy.complete(__name__)
