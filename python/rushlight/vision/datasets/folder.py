"""Datasets that have a folder of files for each class."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.vision._pillow import pillow
from rushlight.vision.datasets.vision import PathLike, Transform, VisionDataset

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")

_Extensions = str | Sequence[str]
_Test = Callable[[str], bool]


def has_file_allowed_extension(filename: str, extensions: _Extensions) -> bool:
    """Whether the name, in lower case, has one of these endings."""
    return filename.lower().endswith(extensions if isinstance(extensions, str) else (*extensions,))


def is_image_file(filename: str) -> bool:
    """Whether the name has the ending of an image."""
    return has_file_allowed_extension(filename, IMG_EXTENSIONS)


def default_loader(path: PathLike) -> Any:
    """Read a file as an RGB image."""
    try:
        with pillow().open(path) as image:
            return image.convert("RGB")
    except OSError as error:
        if os.path.basename(path) in str(error):
            raise
        raise OSError(f"cannot read the image {os.fspath(path)}: {error}") from error


pil_loader = default_loader


def find_classes(directory: PathLike) -> tuple[list[str], dict[str, int]]:
    """The names of the subfolders, sorted, and the target that stands for each."""
    with os.scandir(directory) as entries:
        classes = sorted(entry.name for entry in entries if entry.is_dir())
    if not classes:
        raise FileNotFoundError(
            f"Couldn't find any class folder in {directory}; put each class's files in a subfolder"
        )
    return classes, {name: target for target, name in enumerate(classes)}


def make_dataset(
    directory: PathLike,
    class_to_idx: dict[str, int] | None = None,
    extensions: _Extensions | None = None,
    is_valid_file: _Test | None = None,
    allow_empty: bool = False,
) -> list[tuple[str, int]]:
    """The path and target of each accepted file, at any depth in the classes' folders."""
    if (extensions is None) == (is_valid_file is None):
        raise ValueError("give either extensions or is_valid_file, and not both")
    accepts = is_valid_file or (lambda path: has_file_allowed_extension(path, extensions or ()))
    directory = os.path.expanduser(directory)
    samples, empty = [], []
    for name, target in sorted((class_to_idx or find_classes(directory)[1]).items()):
        tree = sorted(os.walk(os.path.join(directory, name), followlinks=True))
        paths = (os.path.join(folder, file) for folder, _, files in tree for file in sorted(files))
        found = [(path, target) for path in paths if accepts(path)]
        samples += found
        empty += [] if found else [name]
    if empty and not allow_empty:
        raise FileNotFoundError(
            f"Found no valid file for the classes {', '.join(empty)} in {directory};"
            " remove those folders, or pass allow_empty=True"
        )
    return samples


class DatasetFolder(VisionDataset):
    """The files under `root/CLASS/`, each read by `loader`. Classes are numbered as sorted."""

    make_dataset: Callable[..., list[tuple[str, int]]] = staticmethod(make_dataset)

    def __init__(
        self,
        root: PathLike,
        loader: Callable[[str], Any],
        extensions: _Extensions | None = None,
        transform: Transform = None,
        target_transform: Transform = None,
        is_valid_file: _Test | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root,
            class_to_idx=self.class_to_idx,
            extensions=extensions,
            is_valid_file=is_valid_file,
            allow_empty=allow_empty,
        )
        self.targets = [target for _, target in self.samples]

    def find_classes(self, directory: PathLike) -> tuple[list[str], dict[str, int]]:
        """The classes and their targets. Override this to choose others."""
        return find_classes(directory)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._item(self.loader(path), target)


class ImageFolder(DatasetFolder):
    """The images under `root/CLASS/`, as RGB."""

    def __init__(
        self,
        root: PathLike,
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: _Test | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(
            root, loader, extensions, transform, target_transform, is_valid_file, allow_empty
        )
        self.imgs = self.samples
