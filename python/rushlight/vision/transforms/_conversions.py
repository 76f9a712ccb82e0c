"""Between Pillow images, arrays and tensors, and between ranges of values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.vision._pillow import is_image, pillow

_MODES = {
    1: ("L",),
    2: ("LA",),
    3: ("RGB", "YCbCr", "HSV"),
    4: ("RGBA", "CMYK", "RGBX"),
}
_WIDE_GREY_MODES = {"int16": "I;16", "uint16": "I;16", "int32": "I", "float32": "F"}


def _is_tensor(name: str, img: object) -> bool:
    """Tells the two kinds of image apart, and refuses anything else."""
    if isinstance(img, Tensor) and img.ndim >= 2:
        return True
    if is_image(img):
        return False
    found = f"a tensor of shape {list(img.shape)}" if isinstance(img, Tensor) else type(img)
    raise TypeError(f"{name}: img should be a PIL Image or a (..., H, W) tensor, not {found}")


def get_dimensions(img: Any) -> list[int]:
    """The channels, height and width."""
    if _is_tensor("get_dimensions", img):
        return [1, *img.shape][-3:]
    return [len(img.getbands()), img.height, img.width]


def get_image_size(img: Any) -> list[int]:
    """The width and height."""
    return get_dimensions(img)[:0:-1]


def get_image_num_channels(img: Any) -> int:
    """The number of channels."""
    return get_dimensions(img)[0]


def _channels_first(name: str, pic: Any) -> Tensor:
    """A (C, H, W) view of an array, or of a copy of an image."""
    import numpy

    if is_image(pic):
        pic = numpy.array(pic, dtype="uint16" if pic.mode.startswith("I;16") else None)
    elif not isinstance(pic, numpy.ndarray):
        raise TypeError(f"{name}: pic should be PIL Image or ndarray, not {type(pic)}")
    if pic.ndim not in (2, 3):
        raise ValueError(f"{name}: pic should have 2 or 3 dimensions, not the shape {pic.shape}")
    pixels = rushlight.from_numpy(pic)
    return pixels.unsqueeze(0) if pic.ndim == 2 else pixels.permute(2, 0, 1)


def to_tensor(pic: Any) -> Tensor:
    """A (C, H, W) tensor of an image or an (H, W, C) array. Bytes become floats in [0, 1]."""
    if is_image(pic) and pic.mode == "1":
        pic = pic.convert("L")
    pixels = _channels_first("to_tensor", pic).contiguous()
    return pixels / 255 if pixels.dtype is rushlight.uint8 else pixels


def pil_to_tensor(pic: Any) -> Tensor:
    """A (C, H, W) tensor of an image's own values."""
    if not is_image(pic):
        raise TypeError(f"pil_to_tensor: pic should be PIL Image, not {type(pic)}")
    return _channels_first("pil_to_tensor", pic)


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    """An image of a (C, H, W) tensor or an (H, W, C) array. Floats in [0, 1] become bytes."""
    pixels = pic.detach().cpu() if isinstance(pic, Tensor) else _channels_first("to_pil_image", pic)
    if pixels.ndim == 2:
        pixels = pixels.unsqueeze(0)
    if pixels.ndim != 3 or len(pixels) not in _MODES:
        raise ValueError(
            f"to_pil_image needs one image of 1 to 4 channels, not the shape {list(pixels.shape)}"
        )
    if pixels.is_floating_point() and mode != "F":
        pixels = (pixels * 255).int().to(rushlight.uint8)  # what is out of range wraps around
    array = pixels.permute(1, 2, 0).numpy()
    channels, height, width = pixels.shape
    if array.dtype.name == "uint8":
        modes = _MODES[channels]
    elif channels == 1 and array.dtype.name in _WIDE_GREY_MODES:
        modes = (_WIDE_GREY_MODES[array.dtype.name],)
    else:
        raise TypeError(f"to_pil_image: no mode has {channels} channels of {array.dtype}")
    if mode is not None and mode not in modes:
        raise ValueError(f"to_pil_image: this image can have the modes {modes}, not {mode!r}")
    return pillow().frombytes(mode or modes[0], (width, height), array.tobytes())


def _brightest(dtype: rushlight.dtype) -> int:
    return 1 if dtype.is_floating_point else rushlight.iinfo(dtype).max


def convert_image_dtype(image: Tensor, dtype: rushlight.dtype = rushlight.float32) -> Tensor:
    """Convert and rescale: floats span [0, 1], and integers go up to their type's largest."""
    if not isinstance(image, Tensor):
        raise TypeError(f"convert_image_dtype: image should be a Tensor, not {type(image)}")
    source, target = _brightest(image.dtype), _brightest(dtype)
    if dtype.is_floating_point:
        return image.to(dtype) if source == 1 else image.to(dtype) / source
    if source == 1:
        if dtype.itemsize >= max(image.dtype.itemsize, 4):
            raise RuntimeError(f"the cast from {image.dtype} to {dtype} cannot be performed safely")
        return (image * (target + 0.999)).to(dtype)
    if source > target:
        return (image // ((source + 1) // (target + 1))).to(dtype)
    return image.to(dtype) * ((target + 1) // (source + 1))


def normalize(
    tensor: Tensor,
    mean: float | Sequence[float],
    std: float | Sequence[float],
    inplace: bool = False,
) -> Tensor:
    """`(tensor - mean) / std`, with one mean and std for each channel, or one for all."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor)
        raise TypeError(f"normalize needs a float tensor, not {found}; put ToTensor() before it")
    if tensor.ndim < 3:
        raise ValueError(f"normalize needs the shape (..., C, H, W), not {list(tensor.shape)}")
    centre, spread = (
        rushlight.as_tensor(values, dtype=tensor.dtype, device=tensor.device)
        for values in (mean, std)
    )
    if not spread.all():
        raise ValueError(f"normalize: std {std} has a zero in {tensor.dtype}")
    result = tensor if inplace else tensor.clone()
    result.sub_(centre.view(-1, 1, 1) if centre.ndim == 1 else centre)
    return result.div_(spread.view(-1, 1, 1) if spread.ndim == 1 else spread)
