"""Sending each kind of input to the function that suits it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from rushlight import Tensor
from rushlight.vision import tv_tensors
from rushlight.vision._pillow import is_image
from rushlight.vision.transforms import _conversions
from rushlight.vision.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask, TVTensor, Video

Kernel = Callable[..., Any]
_kernels: dict[Kernel, dict[type, Kernel]] = {}


def is_pure_tensor(inpt: object) -> bool:
    """Whether this is a tensor of no kind, which is taken for an image."""
    return isinstance(inpt, Tensor) and not isinstance(inpt, TVTensor)


def kernel_for(function: Kernel, inpt: object) -> Kernel | None:
    table = _kernels[function]
    if not isinstance(inpt, TVTensor):
        return table[Tensor] if isinstance(inpt, Tensor) or is_image(inpt) else None
    return next(
        (table[kind] for kind in type(inpt).__mro__ if kind in table and kind is not Tensor), None
    )


def _rewrapping(kernel: Kernel) -> Kernel:
    return lambda inpt, *args, **keywords: tv_tensors.wrap(
        kernel(inpt.as_subclass(Tensor), *args, **keywords), like=inpt
    )


def _for_masks(kernel: Kernel) -> Kernel:
    """Labels must not be blended."""
    signature = inspect.signature(kernel)

    def on_mask(mask: Tensor, *args: Any, **keywords: Any) -> Any:
        given = signature.bind(mask[None], *args, **keywords).arguments
        if "interpolation" in signature.parameters:
            exact = getattr(mode := given.get("interpolation"), "value", mode) == "nearest-exact"
            given["interpolation"] = "nearest-exact" if exact else "nearest"
        return kernel(**given)[0]

    return _rewrapping(on_mask)


def for_images(kernel: Kernel, name: str = "", *, points: Kernel | None = None) -> Any:
    """A function of images and videos, and if it moves `points` also of those and of masks."""

    @functools.wraps(kernel)
    def function(inpt: Any, *args: Any, **keywords: Any) -> Any:
        if (chosen := kernel_for(function, inpt)) is None:
            raise TypeError(f"{function.__name__} takes no input of the type {type(inpt).__name__}")
        return chosen(inpt, *args, **keywords)

    function.__name__ = function.__qualname__ = name or kernel.__name__.lstrip("_")
    function.__module__ = __name__.rpartition(".")[0]
    table = _kernels[function] = {
        Tensor: kernel,
        Image: _rewrapping(kernel),
        Video: _rewrapping(kernel),
    }
    if points:
        table[Mask] = _for_masks(kernel)
        table[BoundingBoxes] = table[KeyPoints] = points
    return function


def register_kernel(functional: Kernel, tv_tensor_cls: type) -> Callable[[Kernel], Kernel]:
    """Decorates what one of these functions does with your own subclass of TVTensor."""
    if tv_tensor_cls in _kernels[functional] or not issubclass(tv_tensor_cls, TVTensor):
        raise ValueError(f"register_kernel: {tv_tensor_cls} must be a new subclass of TVTensor")
    return lambda kernel: _kernels[functional].setdefault(tv_tensor_cls, kernel)


def get_size(inpt: Any) -> list[int]:
    """The height and width, of an image or of the canvas."""
    if isinstance(inpt, (BoundingBoxes, KeyPoints)):
        return list(inpt.canvas_size)
    return _conversions.get_dimensions(inpt)[1:]
