"""The base of the transforms, and those that rearrange or combine others."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.constraints import _with_event_dim
from rushlight.distributions.distribution import _Shape
from rushlight.distributions.utils import _sum_rightmost, lazy_property


class Transform:
    """A function of tensors. A subclass defines `domain`, `codomain`, `_call` and `_inverse`.

    With `cache_size=1` it remembers its last argument and result, so inverting a draw is exact.
    """

    # Subclasses give these as attributes or as properties.
    bijective: Any = False
    domain: Any
    codomain: Any
    _inv: Any = None
    _cached_x_y: tuple[Any, Any] = (None, None)

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, not {cache_size}")
        self._cache_size = cache_size
        super().__init__()

    @property
    def inv(self) -> Transform:
        """The transform that undoes this one."""
        return _InverseTransform(self)

    @property
    def sign(self) -> Any:
        """1 where the function rises, and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} has no sign")

    @property
    def event_dim(self) -> int:
        """How many of the last dimensions are transformed together."""
        taken: int = self.domain.event_dim
        if taken != self.codomain.event_dim:
            raise ValueError("the domain and the codomain differ in event_dim; ask one of them")
        return taken

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        last = self._cached_x_y
        if x is not last[0]:
            last = self._cached_x_y = x, self._call(x)
        result: Tensor = last[1]
        return result

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """The logarithm of how much volume grows at `x`, whose image is `y`."""
        raise NotImplementedError(f"{type(self).__name__} has no log_abs_det_jacobian")

    def forward_shape(self, shape: _Shape) -> _Shape:
        """The shape of the result, for an argument of this shape."""
        return shape

    def inverse_shape(self, shape: _Shape) -> _Shape:
        """The same for the inverse."""
        return shape

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same function, with or without a cache."""
        if cache_size == self._cache_size:
            return self
        twin = copy.copy(self)
        Transform.__init__(twin, cache_size)
        return twin

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        mine = self._identity()
        if mine is None or type(other) is not type(self) or not isinstance(other, Transform):
            return False
        for a, b in zip(mine, other._identity() or (), strict=True):
            same = a == b
            if not (same.all() if isinstance(same, Tensor) else same):
                return False
        return True

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _identity(self) -> tuple[Any, ...] | None:
        """The parameters that tell two of this class apart, if they are known."""
        return None

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _inverse")

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        last = self._cached_x_y
        if y is not last[1]:
            last = self._cached_x_y = self._inverse(y), y
        result: Tensor = last[0]
        return result


class _InverseTransform(Transform):
    def __init__(self, transform: Transform) -> None:
        super().__init__()
        self._original = transform

    @property
    def _inv(self) -> Transform:
        return self._original

    @constraints.dependent_property
    def domain(self) -> Any:
        return self._original.codomain

    @constraints.dependent_property
    def codomain(self) -> Any:
        return self._original.domain

    @property
    def bijective(self) -> Any:
        return self._original.bijective

    @property
    def inv(self) -> Transform:
        return self._original

    @property
    def sign(self) -> Any:
        return self._original.sign

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._original.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: _Shape) -> _Shape:
        return self._original.inverse_shape(shape)

    def inverse_shape(self, shape: _Shape) -> _Shape:
        return self._original.forward_shape(shape)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._original.with_cache(cache_size).inv

    def __repr__(self) -> str:
        return f"_InverseTransform({self._original})"

    def _identity(self) -> tuple[Any, ...]:
        return (self._original,)

    def _call(self, x: Tensor) -> Tensor:
        return self._original._inv_call(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._original(y)


class ComposeTransform(Transform):
    """Applies each of `parts` in turn."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__()
        self.parts = [part.with_cache(cache_size) if cache_size else part for part in parts]

    def _event_dims(self) -> tuple[int, int]:
        taken = added = 0
        for part in self.parts:
            taken = max(taken, part.domain.event_dim - added)
            added += part.codomain.event_dim - part.domain.event_dim
        return taken, taken + added

    @lazy_property
    def bijective(self) -> bool:
        """Whether every part is."""
        return all(part.bijective for part in self.parts)

    @lazy_property
    def domain(self) -> Any:
        """That of the first part, over events that are large enough for all."""
        first = self.parts[0].domain if self.parts else constraints.real
        return _with_event_dim(first, self._event_dims()[0])

    @lazy_property
    def codomain(self) -> Any:
        """The same for the last part."""
        last = self.parts[-1].codomain if self.parts else constraints.real
        return _with_event_dim(last, self._event_dims()[1])

    @property
    def inv(self) -> Transform:
        return ComposeTransform([part.inv for part in reversed(self.parts)])

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        total = None
        event_dim = self.domain.event_dim
        for count, part in enumerate(self.parts, 1):
            image = y if count == len(self.parts) else part(x)
            extra = event_dim - part.domain.event_dim
            term = _sum_rightmost(part.log_abs_det_jacobian(x, image), extra)
            total = term if total is None else total + term
            x, event_dim = image, extra + part.codomain.event_dim
        return _C.zeros_like(x) if total is None else total

    def forward_shape(self, shape: _Shape) -> _Shape:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: _Shape) -> _Shape:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def with_cache(self, cache_size: int = 1) -> Transform:
        return ComposeTransform([part.with_cache(cache_size) for part in self.parts])

    def __repr__(self) -> str:
        return "ComposeTransform(\n    " + ",\n    ".join(map(repr, self.parts)) + "\n)"

    def _identity(self) -> tuple[Any, ...]:
        return (self.parts,)

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        return self.inv(y)


class IndependentTransform(ComposeTransform):
    """Takes some more dimensions as one event, so that the Jacobian's terms are summed."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__([base_transform], cache_size)
        (self.base_transform,) = self.parts
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.domain = constraints.independent(self.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(self.codomain, reinterpreted_batch_ndims)

    @property
    def inv(self) -> Transform:
        return IndependentTransform(self.base_transform.inv, self.reinterpreted_batch_ndims)

    def with_cache(self, cache_size: int = 1) -> Transform:
        base = self.base_transform.with_cache(cache_size)
        return IndependentTransform(base, self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"IndependentTransform({self.base_transform}, {self.reinterpreted_batch_ndims})"

    def _identity(self) -> tuple[Any, ...]:
        return self.base_transform, self.reinterpreted_batch_ndims


class ReshapeTransform(Transform):
    """Gives events of `in_shape` the shape `out_shape`."""

    bijective = True

    def __init__(self, in_shape: _Shape, out_shape: _Shape, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = _C.Size(in_shape), _C.Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"ReshapeTransform: {in_shape} and {out_shape} differ in size")
        self.domain = constraints.independent(constraints.real, len(in_shape))
        self.codomain = constraints.independent(constraints.real, len(out_shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(_batch_of(x.shape, self.in_shape))

    def forward_shape(self, shape: _Shape) -> _Shape:
        return _batch_of(shape, self.in_shape) + self.out_shape

    def inverse_shape(self, shape: _Shape) -> _Shape:
        return _batch_of(shape, self.out_shape) + self.in_shape

    def _identity(self) -> tuple[Any, ...]:
        return self.in_shape, self.out_shape

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))


def _batch_of(shape: _Shape, event: _C.Size) -> _C.Size:
    cut = len(shape) - len(event)
    if tuple(shape[cut:]) != event:
        raise ValueError(f"ReshapeTransform: the shape {list(shape)} must end in {list(event)}")
    return _C.Size(shape[:cut])
