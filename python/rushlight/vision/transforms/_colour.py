"""Changing the colours of a Pillow image, or of a (..., C, H, W) tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.vision._pillow import pillow
from rushlight.vision.transforms._conversions import (
    _brightest,
    _is_tensor,
    convert_image_dtype,
    get_image_num_channels,
    pil_to_tensor,
    to_pil_image,
)
from rushlight.vision.transforms._geometry import Size, _as_floats, _listed, pad


def _is_grey(name: str, img: Tensor) -> bool:
    if (channels := get_image_num_channels(img)) not in (1, 3):
        raise TypeError(f"{name} needs a tensor with 1 or 3 channels, not {channels}")
    return channels == 1


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """The brightness, in one channel or repeated in three."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, not {num_output_channels}")
    if not _is_tensor("rgb_to_grayscale", img):
        grey = img.convert("L")
        return grey if num_output_channels == 1 else grey.convert("RGB")
    if _is_grey("rgb_to_grayscale", img):
        grey = img.clone()
    else:
        red, green, blue = img.split(1, -3)
        grey = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return grey if num_output_channels == 1 else grey.expand(*img.shape[:-3], 3, -1, -1)


to_grayscale = rgb_to_grayscale


def _adjust(img: Any, quality: str, factor: float) -> Any:
    """Moves an image away from a version that has none of the quality, which Pillow names."""
    name = f"adjusting {quality.lower()}"
    if factor < 0:
        raise ValueError(f"{name} needs a factor of 0 or more, not {factor}")
    if not _is_tensor(name, img):
        return getattr(pillow("ImageEnhance"), quality)(img).enhance(factor)
    without = 0 if quality == "Brightness" else rgb_to_grayscale(img)
    if quality == "Contrast":
        without = (without * 1.0).mean((-3, -2, -1), keepdim=True)  # type: ignore[union-attr]
    blend = float(factor) * img + (1.0 - factor) * without
    return blend.clamp(0, _brightest(img.dtype)).to(img.dtype)


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """0 gives black, and 1 the same image."""
    return _adjust(img, "Brightness", brightness_factor)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """0 gives a flat grey, and 1 the same image."""
    return _adjust(img, "Contrast", contrast_factor)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """0 gives shades of grey, and 1 the same image."""
    return _adjust(img, "Color", saturation_factor)


def _turn_hue(rgb: Tensor, turns: float) -> Tensor:
    red, green, blue = rgb.split(1, -3)
    value = rgb.amax(-3, keepdim=True)
    chroma = value - rgb.amin(-3, keepdim=True)
    span = chroma.masked_fill(chroma == 0, 1)
    sixths = rushlight.where(value == green, (blue - red) / span + 2, (red - green) / span + 4)
    sixths = rushlight.where(value == red, (green - blue) / span, sixths)
    phase = (sixths + 6 * turns + rgb.new_tensor([5, 3, 1]).view(3, 1, 1)) % 6
    return value - chroma * phase.minimum(4 - phase).clamp(0, 1)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """Turn the colour wheel by this share of a full turn, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"adjust_hue: hue_factor must be from -0.5 to 0.5, not {hue_factor}")
    if _is_tensor("adjust_hue", img):
        if _is_grey("adjust_hue", img):
            return img
        return convert_image_dtype(_turn_hue(convert_image_dtype(img), hue_factor), img.dtype)
    if img.mode in ("L", "1", "I", "F"):
        return img
    hue, saturation, value = img.convert("HSV").split()
    hue = hue.point([(level + int(hue_factor * 255)) % 256 for level in range(256)])
    return pillow().merge("HSV", (hue, saturation, value)).convert(img.mode)


def invert(img: Any) -> Any:
    """The negative."""
    if _is_tensor("invert", img):
        return _brightest(img.dtype) - img
    return pillow("ImageOps").invert(img)


def adjust_gamma(img: Any, gamma: float, gain: float = 1) -> Any:
    """`gain * img ** gamma`, for levels from 0 to 1."""
    if gamma < 0:
        raise ValueError(f"adjust_gamma: gamma must not be negative, as {gamma} is")
    if not _is_tensor("adjust_gamma", img):
        levels = [int(255.999 * gain * (level / 255) ** gamma) for level in range(256)]
        return img.convert("RGB").point(levels * 3).convert(img.mode)
    unit = img if img.is_floating_point() else convert_image_dtype(img)
    return convert_image_dtype((gain * unit**gamma).clamp(0, 1), img.dtype)


def adjust_sharpness(img: Any, sharpness_factor: float) -> Any:
    """0 gives a blurred image, and 1 the same. The border is kept."""
    if not _is_tensor("adjust_sharpness", img) or sharpness_factor < 0:
        return _adjust(img, "Sharpness", sharpness_factor)
    if min(img.shape[-2:]) <= 2:
        return img

    def smooth(batch: Tensor) -> Any:
        kernel = batch.new_tensor([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
        return F.conv2d(batch, kernel.expand(batch.shape[1], 1, 3, 3), groups=batch.shape[1])

    blurred = img.clone()
    blurred[..., 1:-1, 1:-1] = _as_floats(img, smooth)
    blend = img + (1.0 - sharpness_factor) * (blurred * 1.0 - img)
    return blend.clamp(0, _brightest(img.dtype)).to(img.dtype)


def autocontrast(img: Any) -> Any:
    """Stretches each channel from black to white."""
    if not _is_tensor("autocontrast", img):
        return pillow("ImageOps").autocontrast(img)
    low, high, white = (
        img.amin((-2, -1), True) * 1.0,
        img.amax((-2, -1), True),
        _brightest(img.dtype),
    )
    stretched = ((img - low) * (white / (high - low))).clamp(0, white)
    return rushlight.where(low == high, img, stretched.to(img.dtype))


def equalize(img: Any) -> Any:
    """Spreads the 256 levels of each channel, so that all are about as common."""
    if not _is_tensor("equalize", img):
        return pillow("ImageOps").equalize(img)
    levels = convert_image_dtype(img, rushlight.uint8).flatten(-2).long()
    counts = levels.new_zeros((*levels.shape[:-1], 256)).scatter_add_(
        -1, levels, levels.new_ones(()).expand_as(levels)
    )
    step = (levels.size(-1) - counts.gather(-1, levels.amax(-1, True))) // 255
    table = ((counts.cumsum(-1) - counts + step // 2) // step.clamp(min=1)).clamp(max=255)
    result = rushlight.where(step == 0, levels, table.gather(-1, levels))
    return convert_image_dtype(result.byte().view(img.shape), img.dtype)


def posterize(img: Any, bits: int) -> Any:
    """Keeps this many bits of each level."""
    if not 0 <= bits <= 8:
        raise ValueError(f"posterize: bits must be from 0 to 8, not {bits}")
    if not _is_tensor("posterize", img):
        return pillow("ImageOps").posterize(img, bits)
    if img.is_floating_point():
        return (img * 2**bits).floor().clamp(0, 2**bits - 1) / 2**bits
    return img & (_brightest(img.dtype) ^ _brightest(img.dtype) >> bits)


def solarize(img: Any, threshold: float) -> Any:
    """Inverts the levels from `threshold` upward."""
    if not _is_tensor("solarize", img):
        return pillow("ImageOps").solarize(img, threshold)
    if threshold > _brightest(img.dtype):
        raise TypeError(f"solarize: the threshold {threshold} is above every level of {img.dtype}")
    return rushlight.where(img >= threshold, invert(img), img)


def gaussian_blur(img: Any, kernel_size: Size, sigma: float | Sequence[float] | None = None) -> Any:
    """Blur, reflecting at the edges. Two sizes or sigmas are sideways first, then upright."""
    if not _is_tensor("gaussian_blur", img):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), kernel_size, sigma), img.mode)
    sizes = (_listed("kernel_size", kernel_size, (1, 2)) * 2)[:2]
    sigmas = [size * 0.15 + 0.35 for size in sizes] if sigma is None else sigma
    spreads = (_listed("sigma", sigmas, (1, 2)) * 2)[:2]
    if any(size < 1 or size % 2 == 0 for size in sizes) or min(spreads) <= 0:
        raise ValueError(
            f"gaussian_blur needs odd sizes and positive sigmas, not {kernel_size} and {sigma}"
        )

    def blur(batch: Tensor) -> Tensor:
        across, down = (
            ((rushlight.arange(size).to(batch) - size // 2) / spread).square().mul(-0.5).softmax(0)
            for size, spread in zip(sizes, spreads, strict=True)
        )
        padded = pad(batch, [size // 2 for size in sizes], padding_mode="reflect")
        kernel = down.outer(across).expand(batch.shape[1], 1, -1, -1)
        blurred: Tensor = F.conv2d(padded, kernel, groups=batch.shape[1])
        return blurred

    return _as_floats(img, blur)
