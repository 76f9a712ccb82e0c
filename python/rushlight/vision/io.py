"""Reading and writing images as (C, H, W) tensors of bytes, through Pillow."""

from __future__ import annotations

import enum
import os
from io import BytesIO
from pathlib import Path
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight._imports import _lazy
from rushlight.vision._pillow import pillow
from rushlight.vision.transforms._conversions import pil_to_tensor, to_pil_image

__all__ = [
    "ImageReadMode",
    "decode_gif",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "decode_webp",
    "encode_jpeg",
    "encode_png",
    "read_file",
    "read_image",
    "write_file",
    "write_jpeg",
    "write_png",
]

_Path = str | os.PathLike[str]


class ImageReadMode(enum.Enum):
    """The channels to give."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = 4


_Mode = ImageReadMode | str
_UNCHANGED = ImageReadMode.UNCHANGED
_PILLOW_MODES = None, "L", "LA", "RGB", "RGBA"


def _as_tensor(data: bytes) -> Tensor:
    if not data:
        return rushlight.empty(0, dtype=rushlight.uint8, device="cpu")
    return rushlight.frombuffer(bytearray(data), dtype=rushlight.uint8)


def _as_bytes(data: Tensor) -> bytes:
    if not isinstance(data, Tensor) or data.dtype is not rushlight.uint8 or data.ndim != 1:
        raise RuntimeError("a file's contents must be a 1-d tensor of uint8, as read_file gives")
    return data.cpu().numpy().tobytes()


def read_file(path: _Path) -> Tensor:
    """The bytes of a file."""
    try:
        return _as_tensor(Path(path).read_bytes())
    except OSError as error:
        raise RuntimeError(str(error)) from None


def write_file(filename: _Path, data: Tensor) -> None:
    """Writes bytes to a file."""
    Path(filename).write_bytes(_as_bytes(data))


def _pixels(image: Any, mode: ImageReadMode) -> Tensor:
    wanted = _PILLOW_MODES[mode.value] or {"1": "L"}.get(image.mode, image.mode)
    if not image.mode.startswith("I"):
        return pil_to_tensor(image.convert(wanted))
    levels = pil_to_tensor(image).int()  # 16 bits of grey, which Pillow would clip to 8
    channels = [levels] * (3 if "RGB" in wanted else 1)
    channels += [rushlight.full_like(levels, 0xFFFF)] * wanted.endswith("A")
    return rushlight.cat(channels).to(rushlight.uint16)


def _decode(input: Tensor | _Path, mode: _Mode, turns: bool, *formats: str) -> Tensor:
    data = _as_bytes(input if isinstance(input, Tensor) else read_file(input))
    mode = ImageReadMode[mode.upper()] if isinstance(mode, str) else mode
    try:
        image = pillow().open(BytesIO(data), formats=formats)
        if image.format == "GIF":
            frames = [
                _pixels(x, ImageReadMode.RGB) for x in pillow("ImageSequence").Iterator(image)
            ]
            return rushlight.stack(frames).squeeze(0)
        return _pixels(pillow("ImageOps").exif_transpose(image) if turns else image, mode)
    except (OSError, SyntaxError, ValueError) as error:
        name = "the data" if isinstance(input, Tensor) else os.fspath(input)
        raise RuntimeError(f"cannot decode {name} as {' or '.join(formats)}: {error}") from None


def decode_image(
    input: Tensor | _Path, mode: _Mode = _UNCHANGED, apply_exif_orientation: bool = False
) -> Tensor:
    """A JPEG, PNG, WebP or GIF, from a path or from a file's bytes."""
    return _decode(input, mode, apply_exif_orientation, "JPEG", "PNG", "WEBP", "GIF")


def read_image(
    path: _Path, mode: _Mode = _UNCHANGED, apply_exif_orientation: bool = False
) -> Tensor:
    """The older name of `decode_image`."""
    return decode_image(path, mode, apply_exif_orientation)


def decode_jpeg(
    input: Any, mode: _Mode = _UNCHANGED, device: Any = "cpu", apply_exif_orientation: bool = False
) -> Any:
    """From a file's bytes, or from a list of those."""
    if isinstance(input, list):
        return [decode_jpeg(data, mode, device, apply_exif_orientation) for data in input]
    return _decode(input, mode, apply_exif_orientation, "JPEG").to(device)


def decode_png(
    input: Tensor, mode: _Mode = _UNCHANGED, apply_exif_orientation: bool = False
) -> Tensor:
    """From a file's bytes. Grey of 16 bits gives uint16."""
    return _decode(input, mode, apply_exif_orientation, "PNG")


def decode_webp(input: Tensor, mode: _Mode = _UNCHANGED) -> Tensor:
    """From a file's bytes."""
    return _decode(input, mode, False, "WEBP")


def decode_gif(input: Tensor) -> Tensor:
    """From a file's bytes, in RGB. Several frames give (N, C, H, W)."""
    return _decode(input, ImageReadMode.RGB, False, "GIF")


def _encode(image: Tensor, format: str, **options: int) -> Tensor:
    if image.dtype is not rushlight.uint8 or image.ndim != 3 or len(image) not in (1, 3):
        raise RuntimeError(
            f"a {format} needs uint8 in 1 or 3 channels, not {image.dtype}{list(image.shape)}"
        )
    to_pil_image(image).save(file := BytesIO(), format, **options)
    return _as_tensor(file.getvalue())


def encode_jpeg(input: Any, quality: int = 75) -> Any:
    """The bytes of a file, for an image or for each of a list."""
    if not 1 <= quality <= 100:
        raise ValueError(f"encode_jpeg: quality must be from 1 to 100, not {quality}")
    if isinstance(input, list):
        return [encode_jpeg(image, quality) for image in input]
    return _encode(input, "JPEG", quality=quality)


def encode_png(input: Tensor, compression_level: int = 6) -> Tensor:
    """The bytes of a file."""
    if not 0 <= compression_level <= 9:
        raise RuntimeError(f"encode_png: compression_level is {compression_level}, not 0 to 9")
    return _encode(input, "PNG", compress_level=compression_level)


def write_jpeg(input: Tensor, filename: _Path, quality: int = 75) -> None:
    """Saves an image."""
    write_file(filename, encode_jpeg(input, quality))


def write_png(input: Tensor, filename: _Path, compression_level: int = 6) -> None:
    """Saves an image."""
    write_file(filename, encode_png(input, compression_level))


_lazy.complete(__name__)
