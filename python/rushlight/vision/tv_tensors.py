"""Tensors that say what they hold, so that `transforms.v2` can treat each kind as it needs.

An op on one gives a plain tensor, except those that copy, move or write to it in place.
"""

from __future__ import annotations

import enum
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import rushlight
from rushlight import _C, Tensor
from rushlight._core import _tree
from rushlight.vision._pillow import is_image
from rushlight.vision.transforms._conversions import pil_to_tensor

__all__ = [
    "BoundingBoxFormat",
    "BoundingBoxes",
    "Image",
    "KeyPoints",
    "Mask",
    "TVTensor",
    "Video",
    "is_rotated_bounding_format",
    "set_return_type",
    "wrap",
]

_KEEPING = {Tensor.clone, Tensor.to, Tensor.detach, Tensor.requires_grad_, Tensor.pin_memory}
_settings = {"wraps_results": False}


def set_return_type(return_type: str) -> AbstractContextManager[Any]:
    """Whether ops give a "Tensor" or a "TVTensor", from now on or inside a `with` block."""
    if return_type.lower() not in ("tensor", "tvtensor"):
        raise ValueError(f"return_type must be 'TVTensor' or 'Tensor', not {return_type!r}")
    undoing = ExitStack()
    undoing.callback(_settings.update, dict(_settings))
    _settings["wraps_results"] = return_type.lower() == "tvtensor"
    return undoing


class TVTensor(Tensor):
    """The base of the kinds. `_facts` names the attributes that go with the values."""

    _facts: tuple[str, ...] = ()

    def __new__(
        cls,
        data: Any,
        *,
        dtype: Any = None,
        device: Any = None,
        requires_grad: bool | None = None,
        **facts: Any,
    ) -> Any:
        tensor = rushlight.as_tensor(
            pil_to_tensor(data) if is_image(data) else data, dtype=dtype, device=device
        )
        tensor = cls._shaped(tensor.as_subclass(Tensor))
        return cls._of(
            tensor if requires_grad is None else tensor.requires_grad_(requires_grad), **facts
        )

    def __init__(self, *args: Any, **keywords: Any) -> None:
        """`__new__` has done it all."""

    @classmethod
    def _shaped(cls, tensor: Tensor) -> Tensor:
        return tensor

    @classmethod
    def _of(cls, tensor: Tensor, **facts: Any) -> Any:
        if facts.keys() != set(cls._facts):
            raise TypeError(f"{cls.__name__} takes the keywords {cls._facts}, not {tuple(facts)}")
        made = tensor.as_subclass(cls)
        vars(made).update(facts)
        return made

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not all(issubclass(cls, other) for other in types):
            return NotImplemented
        with _C.DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
        if not (_settings["wraps_results"] or func in _KEEPING):
            is_fresh = isinstance(result, cls) and not any(result is x for x in args[:1])
            return result.as_subclass(Tensor) if is_fresh else result
        model = next((x for x in _tree.leaves([args, kwargs]) if isinstance(x, cls)), None)
        if model is None or result is model or (func in _KEEPING and model is not args[0]):
            return result
        return _tree.mapped(lambda x: wrap(x, like=model) if isinstance(x, Tensor) else x, result)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.detach().clone().requires_grad_(self.requires_grad)

    def __repr__(self) -> str:
        facts = "".join(f", {name}={getattr(self, name)}" for name in self._facts)
        values = repr(self.as_subclass(Tensor)).removeprefix("tensor")[:-1]
        return f"{type(self).__name__}{values}{facts})"


def wrap(wrappee: Tensor, *, like: Any, **kwargs: Any) -> Any:
    """The values as the kind of `like`, with its facts except those that are given."""
    return type(like)._of(
        wrappee, **{name: kwargs.get(name, getattr(like, name)) for name in like._facts}
    )


def _with_rank(name: str, tensor: Tensor, least: int) -> Tensor:
    if tensor.ndim < least:
        raise ValueError(f"{name} needs {least} dimensions or more, not {list(tensor.shape)}")
    return tensor


class Image(TVTensor):
    """(..., C, H, W) pixels."""

    @classmethod
    def _shaped(cls, tensor: Tensor) -> Tensor:
        return tensor[None] if tensor.ndim == 2 else _with_rank("Image", tensor, 3)


class Video(TVTensor):
    """(..., T, C, H, W) pixels."""

    @classmethod
    def _shaped(cls, tensor: Tensor) -> Tensor:
        return _with_rank("Video", tensor, 4)


class Mask(TVTensor):
    """(..., H, W) labels, which move with their image and are never blended."""


class BoundingBoxFormat(enum.Enum):
    """Two corners, a corner and a size, or a centre and a size. Rotated boxes are missing."""

    XYXY = "XYXY"
    XYWH = "XYWH"
    CXCYWH = "CXCYWH"


def is_rotated_bounding_format(format: BoundingBoxFormat | str) -> bool:
    """Always False."""
    return not _as_format(format)


def _as_format(format: BoundingBoxFormat | str) -> BoundingBoxFormat:
    return BoundingBoxFormat(format.upper()) if isinstance(format, str) else format


class BoundingBoxes(TVTensor):
    """Rows of four numbers in a `format`, on a canvas of (height, width).

    Transforms keep them inside the canvas, unless `clamping_mode` is None.
    """

    _facts = "format", "canvas_size", "clamping_mode"
    format: BoundingBoxFormat
    canvas_size: tuple[int, int]
    clamping_mode: str | None

    def __new__(
        cls,
        data: Any,
        *,
        format: BoundingBoxFormat | str,
        clamping_mode: str | None = "soft",
        **options: Any,
    ) -> Any:
        if clamping_mode not in ("soft", "hard", None):
            raise ValueError(f"clamping_mode must be 'soft', 'hard' or None, not {clamping_mode!r}")
        return super().__new__(
            cls, data, format=_as_format(format), clamping_mode=clamping_mode, **options
        )

    @classmethod
    def _shaped(cls, tensor: Tensor) -> Tensor:
        if tensor.ndim not in (1, 2):
            raise ValueError(f"BoundingBoxes needs one row or a matrix, not {list(tensor.shape)}")
        return rushlight.atleast_2d(tensor)


class KeyPoints(TVTensor):
    """(..., 2) points (x, y), on a canvas of (height, width)."""

    _facts = ("canvas_size",)
    canvas_size: tuple[int, int]

    @classmethod
    def _shaped(cls, tensor: Tensor) -> Tensor:
        if tensor.shape[-1:] != (2,):
            raise ValueError(f"KeyPoints needs pairs of numbers, not {list(tensor.shape)}")
        return rushlight.atleast_2d(tensor)
