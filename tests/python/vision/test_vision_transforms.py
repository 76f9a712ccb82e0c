"""The transforms and utilities of `rushlight.vision`."""

import numpy as np
import pytest
from PIL import Image

import rushlight as torch
from rushlight.vision import transforms as T
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms import v2
from rushlight.vision.utils import make_grid, save_image

pytestmark = pytest.mark.once

PIXELS = (np.arange(13 * 18 * 3).reshape(13, 18, 3) ** 2 % 251).astype("uint8")
IMAGE = Image.fromarray(PIXELS)


def fingerprint(transform, image):
    """A number that depends on every pixel of three seeded results, and on its place."""
    torch.manual_seed(3)
    results = [transform(image) for _ in range(3)]
    tensors = [x if isinstance(x, torch.Tensor) else F.to_tensor(x) for x in results]
    values = torch.cat([x.flatten() for x in tensors]).double()
    return (values * torch.arange(len(values)).double().cos()).sum().item()


# Recorded from torchvision 0.29.1.
@pytest.mark.parametrize(
    ("transform", "of_image", "of_tensor"),
    [
        (T.Resize(7), 1.053, 1.062),
        (T.CenterCrop((16, 7)), 2.297, 2.297),
        (T.Pad((3, 2), padding_mode="symmetric"), -4.049, -4.049),
        (T.Grayscale(3), -0.006, -0.01),
        (T.RandomCrop(13, 2, padding_mode="reflect"), -3.369, -3.369),
        (v2.RandomCrop(13), 20.031, 20.031),
        (T.RandomHorizontalFlip(), 0.782, 0.782),
        (T.RandomResizedCrop(8), -1.512, -1.534),
        (T.ColorJitter(0.4, 0.4, 0.4, 0.2), -10.223, -10.093),
        (T.RandomRotation(40, expand=True), -13.0, -13.0),
        (
            T.RandomAffine(20, (0.2, 0.1), (0.8, 1.2), 10, T.InterpolationMode.BILINEAR, 1),
            2.606,
            0.188,
        ),
        (T.RandomApply([T.GaussianBlur(3)], 0.9), -3.249, -3.238),
    ],
    ids=lambda value: type(value).__name__,
)
def test_seeded_results(transform, of_image, of_tensor):
    assert fingerprint(transform, IMAGE) == pytest.approx(of_image, abs=1e-3)
    assert fingerprint(transform, F.to_tensor(IMAGE)) == pytest.approx(of_tensor, abs=1e-3)


def test_conversions_go_both_ways():
    tensor = F.to_tensor(IMAGE)
    assert tensor.is_contiguous()
    assert torch.equal(tensor, F.to_tensor(PIXELS))
    assert torch.equal(tensor, v2.ToDtype(torch.float32, scale=True)(v2.ToImage()(IMAGE)))
    assert torch.equal(F.convert_image_dtype(tensor, torch.uint8), F.pil_to_tensor(IMAGE))
    assert np.array_equal(F.to_pil_image(F.pil_to_tensor(IMAGE)), PIXELS)


def test_normalize_and_erase_leave_their_input():
    ones = torch.ones(2, 6, 6)
    assert T.Normalize((0.5, 2), (0.25, 1))(ones)[:, 0, 0].tolist() == [2, -1]
    torch.manual_seed(0)
    assert T.RandomErasing(1, value=(3, 4))(ones).unique().tolist() == [1, 3, 4]
    assert (ones == 1).all()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: T.Normalize(0, 1)(IMAGE), TypeError, "ToTensor"),
        (lambda: T.Normalize(0, 0)(torch.ones(1, 2, 2)), ValueError, "zero"),
        (lambda: T.ToTensor()(torch.ones(1, 2, 2)), TypeError, "PIL Image or ndarray"),
        (lambda: T.Resize(4)(PIXELS), TypeError, "ndarray"),
        (lambda: T.RandomCrop(14)(IMAGE), ValueError, "pad_if_needed"),
        (lambda: T.Pad((1, 2, 3))(IMAGE), ValueError, "1 or 2 or 4"),
        (lambda: T.ColorJitter(hue=0.6), ValueError, "hue"),
        (lambda: T.ToPILImage()(torch.ones(5, 2, 2)), ValueError, "channels"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_printed_form():
    assert repr(T.Compose([T.Resize(5), T.ToTensor()])).splitlines() == [
        "Compose(",
        "    Resize(size=5, interpolation=bilinear, max_size=None, antialias=True)",
        "    ToTensor()",
        ")",
    ]


def test_grids(tmp_path):
    batch = torch.tensor([2.0, 4.0, 6.0]).view(3, 1, 1, 1)
    assert make_grid(batch, 2, 0, pad_value=9).tolist() == [[[2, 4], [6, 9]]] * 3
    save_image(batch, tmp_path / "grid.png", normalize=True, padding=1)
    with Image.open(tmp_path / "grid.png") as saved:
        assert np.array(saved)[1, :, 0].tolist() == [0, 0, 0, 128, 0, 255, 0]


def test_a_sixteen_bit_image_keeps_its_values():
    levels = [0, 1000, 40000, 65535]
    assert (
        T.PILToTensor()(Image.fromarray(np.array([levels], np.uint16))).flatten().tolist() == levels
    )
