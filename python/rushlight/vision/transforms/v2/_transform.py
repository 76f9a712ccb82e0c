"""The base of transforms that change all the parts of a sample alike."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import Module
from rushlight.utils._pytree import tree_flatten, tree_unflatten
from rushlight.vision._pillow import is_image
from rushlight.vision.transforms import _random
from rushlight.vision.transforms.v2 import functional as F
from rushlight.vision.transforms.v2.functional._kinds import kernel_for
from rushlight.vision.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask, Video

Params = dict[str, Any]


def is_picture(value: object) -> bool:
    return isinstance(value, (Image, Video)) or F.is_pure_tensor(value) or is_image(value)


def _only(what: str, found: set[Any]) -> Any:
    if len(found) != 1:
        error = ValueError if found else TypeError
        raise error(f"the images, masks and boxes of a sample need one {what}, not {sorted(found)}")
    return found.pop()


def query_size(flat_inputs: Sequence[Any]) -> Any:
    """The height and width that the parts of a sample share."""
    parts = [
        x for x in flat_inputs if is_picture(x) or isinstance(x, (BoundingBoxes, KeyPoints, Mask))
    ]
    return _only("size", {tuple(F.get_size(x)) for x in parts})


def query_chw(flat_inputs: Sequence[Any]) -> Any:
    """The channels, height and width that the images of a sample share."""
    return _only("shape", {tuple(F.get_dimensions(x)) for x in flat_inputs if is_picture(x)})


def canvas(flat_inputs: Sequence[Any]) -> Tensor:
    """Has the size of a sample, for the first API's `get_params`."""
    return rushlight.empty(query_size(flat_inputs), device="meta")


def fill_for(fill: Any, inpt: object) -> Any:
    """A dict gives a fill for each class, and for "others"."""
    if not isinstance(fill, Mapping):
        return fill
    return next((fill[k] for k in (*type(inpt).__mro__, "others") if k in fill), None)


class Transform(Module):
    """Draws once with `make_params`, and then gives each part of a sample to `transform`.

    A sample is any nest of lists and dicts. A plain tensor counts as its image only if it has no
    other, and then only the first does.
    """

    _transformed_types: tuple[Any, ...] = (Tensor, is_image)

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        """Override it to refuse a sample."""

    def make_params(self, flat_inputs: list[Any]) -> Params:
        """Override it to draw what all the parts share."""
        return {}

    def transform(self, inpt: Any, params: Params) -> Any:
        """Override it to change one part."""
        raise NotImplementedError(f"{type(self).__name__} must define transform")

    def _call_kernel(
        self, functional: Callable[..., Any], inpt: Any, *args: Any, **kwargs: Any
    ) -> Any:
        kernel = kernel_for(functional, inpt)
        return inpt if kernel is None else kernel(inpt, *args, **kwargs)

    def _happens(self) -> bool:
        return True

    def _needs_transform_list(self, flat_inputs: list[Any]) -> list[bool]:
        has_image = any(is_picture(x) and not F.is_pure_tensor(x) for x in flat_inputs)
        needs = []
        for x in flat_inputs:
            is_ours = any(
                isinstance(x, k) if isinstance(k, type) else k(x) for k in self._transformed_types
            )
            needs.append(is_ours and not (has_image and F.is_pure_tensor(x)))
            has_image |= is_ours and F.is_pure_tensor(x)
        return needs

    def forward(self, *inputs: Any) -> Any:
        sample = inputs if len(inputs) > 1 else inputs[0]
        parts, form = tree_flatten(sample)
        self.check_inputs(parts)
        if not self._happens():
            return sample
        pairs = list(zip(parts, self._needs_transform_list(parts), strict=True))
        params = self.make_params([x for x, is_needed in pairs if is_needed])
        return tree_unflatten(
            [self.transform(x, params) if needed else x for x, needed in pairs], form
        )

    def extra_repr(self) -> str:
        plain = bool, int, float, str, tuple, list, enum.Enum
        settings = [(k, v) for k, v in vars(self).items() if k[0] != "_" and k != "training"]
        return ", ".join(f"{name}={value}" for name, value in settings if isinstance(value, plain))

    __repr__ = Module.__repr__


class Sometimes(Transform):
    """Happens with probability `p`."""

    p: float

    def _happens(self) -> bool:
        return _random._happens(self.p)


class Calling(Transform):
    """Calls `_function` with the attributes that `_settings` names, and with what was drawn."""

    _function: Any
    _settings = ""

    def transform(self, inpt: Any, params: Params) -> Any:
        given = {name: getattr(self, name) for name in self._settings.split()}
        if "fill" in given:
            given["fill"] = fill_for(given["fill"], inpt)
        return self._call_kernel(type(self)._function, inpt, **given, **params)


class Compose(Transform):
    """Applies transforms in turn."""

    def __init__(self, transforms: Sequence[Callable[..., Any]]) -> None:
        super().__init__()
        if not transforms:
            raise ValueError(f"{type(self).__name__} needs at least one transform")
        self.transforms = transforms

    def _chosen(self) -> Sequence[Callable[..., Any]]:
        return self.transforms

    def forward(self, *inputs: Any) -> Any:
        is_spread, sample = len(inputs) > 1, inputs if len(inputs) > 1 else inputs[0]
        for transform in self._chosen():
            sample = transform(*sample) if is_spread else transform(sample)
        return sample

    def extra_repr(self) -> str:
        return "\n".join(f"    {transform}" for transform in self.transforms)


class RandomApply(Compose):
    """Applies all of the transforms, with probability `p`."""

    def __init__(self, transforms: Sequence[Callable[..., Any]], p: float = 0.5) -> None:
        super().__init__(transforms)
        self.p = p

    def _chosen(self) -> Sequence[Callable[..., Any]]:
        return self.transforms if _random._happens(self.p) else ()


class RandomChoice(Compose):
    """Applies one of the transforms, which is picked with the weights `p`."""

    def __init__(
        self, transforms: Sequence[Callable[..., Any]], p: Sequence[float] | None = None
    ) -> None:
        super().__init__(transforms)
        weights = [1.0] * len(transforms) if p is None else p
        if len(weights) != len(transforms):
            raise ValueError(
                f"RandomChoice: {len(weights)} weights for {len(transforms)} transforms"
            )
        self.p = [weight / sum(weights) for weight in weights]

    def _chosen(self) -> Sequence[Callable[..., Any]]:
        return [self.transforms[int(rushlight.tensor(self.p).multinomial(1))]]


class RandomOrder(Compose):
    """Applies the transforms in a random order."""

    def _chosen(self) -> Sequence[Callable[..., Any]]:
        return [self.transforms[i] for i in rushlight.randperm(len(self.transforms)).tolist()]
