"""Finding models by name, and their published weights."""

from __future__ import annotations

import enum
import fnmatch
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from rushlight import Tensor, hub, nn
from rushlight.vision.transforms import functional as F

_Builder = TypeVar("_Builder", bound=Callable[..., nn.Module])
_WEIGHTS_URL = "https://download.pytorch.org/models/"
_CATEGORIES_URL = "https://raw.githubusercontent.com/pytorch/hub/master/imagenet_classes.txt"
_CLASSES = 1000
_builders: dict[str, Any] = {}


class ImageClassification(nn.Module):
    """Resizes, crops and normalizes an image, as a set of weights expects."""

    def __init__(
        self,
        *,
        crop_size: int,
        resize_size: int = 256,
        mean: Sequence[float] = (0.485, 0.456, 0.406),
        std: Sequence[float] = (0.229, 0.224, 0.225),
        interpolation: F.InterpolationMode = F.InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self.crop_size, self.resize_size = [crop_size], [resize_size]
        self.mean, self.std = list(mean), list(std)
        self.interpolation, self.antialias = interpolation, antialias

    def forward(self, img: Any) -> Tensor:
        resized = F.resize(img, self.resize_size, self.interpolation, antialias=self.antialias)
        middle = F.center_crop(resized, self.crop_size)
        pixels = middle if isinstance(middle, Tensor) else F.pil_to_tensor(middle)
        return F.normalize(F.convert_image_dtype(pixels), self.mean, self.std)

    def extra_repr(self) -> str:
        names = "crop_size", "resize_size", "mean", "std", "interpolation"
        return "\n".join(f"{name}={getattr(self, name)}" for name in names)


class _Categories(Sequence[str]):
    """The names of ImageNet's classes, which are fetched when one is first read."""

    @functools.cached_property
    def _names(self) -> list[str]:
        path = Path(hub.get_dir(), "checkpoints", os.path.basename(_CATEGORIES_URL))
        if not path.exists():
            hub.download_url_to_file(_CATEGORIES_URL, path, progress=False)
        if len(names := path.read_text(encoding="utf-8-sig").splitlines()) != _CLASSES:
            raise RuntimeError(f"{path} has {len(names)} lines, not {_CLASSES}; delete it")
        return names

    def __len__(self) -> int:
        return _CLASSES

    def __getitem__(self, index: Any) -> Any:
        return self._names[index]


@dataclass(eq=False)
class Weights:
    """Where weights are published, how to prepare images for them, and facts about them."""

    url: str
    transforms: Callable[..., Any]
    meta: dict[str, Any]


class WeightsEnum(enum.Enum):
    """The published weights of one model. `DEFAULT` is the best."""

    @classmethod
    def verify(cls, obj: Any) -> Any:
        """The member that this is, or that it names. None stays."""
        member = cls[obj.rpartition(".")[2]] if isinstance(obj, str) else obj
        if member is not None and not isinstance(member, cls):
            raise TypeError(f"weights must be of {cls.__name__}, not {obj!r}")
        return member

    def get_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Loads the weights, which are fetched on first use."""
        return hub.load_state_dict_from_url(self.url, *args, **kwargs)

    @property
    def url(self) -> Any:
        """Where the file is."""
        return self.value.url

    @property
    def transforms(self) -> Any:
        """Makes the transform that prepares images."""
        return self.value.transforms

    @property
    def meta(self) -> Any:
        """The `categories`, `num_params` and `_metrics`."""
        return self.value.meta

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return get_weight, (repr(self),)


@functools.cache
def _published() -> dict[str, dict[str, Weights]]:
    found: dict[str, dict[str, Weights]] = {}
    defaults, categories = {}, _Categories()
    for line in Path(__file__).with_name("weights.txt").read_text().splitlines():
        if line.startswith("#"):
            continue
        model, version, file, resize, crop, mode, size, top1, top5, *moments = line.split()
        levels = {
            k: [*map(float, v.split(","))] for k, v in zip(("mean", "std"), moments, strict=False)
        }
        sizes = {"crop_size": int(crop), "resize_size": int(resize)}
        options: dict[str, Any] = {**sizes, **levels, "interpolation": F.InterpolationMode(mode)}
        scores = {"ImageNet-1K": {"acc@1": float(top1), "acc@5": float(top5)}}
        meta = {"categories": categories, "num_params": int(size), "_metrics": scores}
        weights = Weights(
            _WEIGHTS_URL + file, functools.partial(ImageClassification, **options), meta
        )
        found.setdefault(model, {})[version.rstrip("*")] = weights
        if version.endswith("*"):
            defaults[model] = weights
    return {model: versions | {"DEFAULT": defaults[model]} for model, versions in found.items()}


def register_model(name: str | None = None) -> Callable[[_Builder], _Builder]:
    """Decorates a function that `get_model` should find."""

    def register(builder: _Builder) -> _Builder:
        _builders[name or builder.__name__] = builder
        return builder

    return register


def publish(
    title: str, make: Callable[..., nn.Module], *args: Any, **settings: Any
) -> tuple[Any, Any]:
    """The function that builds `make(*args, **settings)`, and the enumeration of its weights."""
    kinds: Any = WeightsEnum(f"{title}_Weights", _published()[title], module=make.__module__)  # type: ignore[call-arg]

    kinds.__doc__ = f"The published weights of {title}."

    def build(
        pretrained: bool = False, progress: bool = True, *, weights: Any = None, **options: Any
    ) -> Any:
        chosen = kinds.verify(weights or (next(iter(kinds)) if pretrained else None))
        if chosen is None:
            return make(*args, **settings | options)
        if options.setdefault("num_classes", _CLASSES) != _CLASSES:
            raise ValueError(
                f"{chosen!r} has {_CLASSES} classes; replace the last layer afterwards"
            )
        fitting: dict[str, Any] = getattr(make, "_options_for", lambda weights: {})(chosen)
        model = make(*args, **settings | fitting | options)
        model.load_state_dict(chosen.get_state_dict(progress=progress, check_hash=True))
        return model

    build.__name__ = build.__qualname__ = title.lower()
    build.__module__, build.__doc__ = make.__module__, f"{title}, with `weights` or untrained."
    vars(build)["_weights"] = kinds
    return register_model()(build), kinds


def list_models(
    module: Any = None,
    include: Iterable[str] | str | None = None,
    exclude: Iterable[str] | str | None = None,
) -> list[str]:
    """The names that `get_model` takes, and that match the shell patterns."""

    def matches(name: str, patterns: Iterable[str] | str) -> bool:
        return any(
            fnmatch.fnmatch(name, x)
            for x in ([patterns] if isinstance(patterns, str) else patterns)
        )

    held = [name for name, x in _builders.items() if module is None or x in vars(module).values()]
    return sorted(x for x in held if matches(x, include or "*") and not matches(x, exclude or ()))


def get_model_builder(name: str) -> Any:
    """The function that builds a model."""
    if name.lower() not in _builders:
        raise ValueError(f"Unknown model {name}; list_models() gives those that Rushlight has")
    return _builders[name.lower()]


def get_model(name: str, **config: Any) -> Any:
    """Builds a model."""
    return get_model_builder(name)(**config)


def get_model_weights(name: Any) -> Any:
    """The enumeration of the weights for a model's name or function."""
    return (get_model_builder(name) if isinstance(name, str) else name)._weights


def get_weight(name: str) -> Any:
    """The weights with a name such as "ResNet50_Weights.IMAGENET1K_V2"."""
    title, _, version = name.partition("_Weights.")
    if version not in _published().get(title, ()):
        raise ValueError(f"get_weight: there are no weights named {name!r}")
    return get_model_weights(title)[version]
