"""Moving values between NumPy, which gives the expected answers, and tensors."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

import rushlight as torch

TESTS = Path(__file__).resolve().parent
ROOT = TESTS.parents[1]

INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
COMPLEXES = (torch.complex32, torch.complex64, torch.complex128)
INEXACT = FLOATS + COMPLEXES
REALS = INTEGERS + FLOATS
NUMBERS = INTEGERS + INEXACT
DTYPES = (torch.bool, *NUMBERS)

REAL_PART = dict(zip(COMPLEXES, (torch.float16, torch.float32, torch.float64), strict=True))
_EPSILON = dict(zip(FLOATS, (2.0**-10, 2.0**-7, 2.0**-23, 2.0**-52), strict=True))
_NOT_IN_NUMPY = {torch.bfloat16: torch.float32, torch.complex32: torch.complex64}


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def numpy_dtype(dtype):
    """The narrowest NumPy dtype that holds every value of `dtype`."""
    return np.dtype(name_of(_NOT_IN_NUMPY.get(dtype, dtype)))


def epsilon(dtype):
    return _EPSILON.get(REAL_PART.get(dtype, dtype), 0)


def rounded(values, dtype):
    """`values` as `dtype` stores them. Inexact ones come back in double precision."""
    values = np.asarray(values)
    if dtype.is_complex:
        result = np.array(rounded(values.real, REAL_PART[dtype]), np.complex128)
        result.imag = rounded(values.imag, REAL_PART[dtype])
        return result
    with np.errstate(over="ignore"):
        narrow = values.astype(numpy_dtype(dtype))
    if dtype is torch.bfloat16:
        bits = narrow.reshape(-1).view(np.uint32)
        nearest = ((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000).view(np.float32)
        narrow = np.where(np.isnan(narrow), narrow, nearest.reshape(narrow.shape))
    return narrow.astype(np.float64) if dtype.is_floating_point else narrow


def sample(shape, dtype=torch.float32, domain=(-4, 4), seed=0):
    """Repeatable random values from `domain`, all of which `dtype` holds exactly."""
    random = np.random.default_rng(seed)
    low, high = domain
    if dtype is torch.bool:
        return np.asarray(random.random(shape) < 0.5)
    if dtype in INTEGERS:
        low = max(np.ceil(low), np.iinfo(numpy_dtype(dtype)).min)
        return rounded(random.integers(low, high, shape, endpoint=True), dtype)
    values = random.uniform(low, high, shape)
    if dtype.is_complex:
        values = values + 1j * random.uniform(-1, 1, shape)
    return rounded(values, dtype)


def counting(*shape):
    """An int64 array whose elements all differ."""
    return np.arange(np.prod(shape, dtype=int), dtype=np.int64).reshape(shape)


def to_numpy(tensor):
    tensor = tensor.detach().cpu()
    return tensor.to(_NOT_IN_NUMPY.get(tensor.dtype, tensor.dtype)).numpy()


def assert_equal(tensor, expected, dtype=None):
    actual, expected = to_numpy(tensor), np.asarray(expected)
    assert actual.shape == expected.shape
    assert dtype is None or tensor.dtype is dtype
    if not np.array_equal(actual, expected):
        np.testing.assert_array_equal(actual, expected)  # accepts NaN, and explains the rest


def assert_close(tensor, expected, dtype=None, *, scale=0.0):
    """Allows a few roundings, of each expected value and of terms as large as `scale`."""
    actual, expected = to_numpy(tensor), np.asarray(expected)
    assert actual.shape == expected.shape
    assert dtype is None or tensor.dtype is dtype
    if tensor.dtype not in INEXACT:
        assert_equal(tensor, expected)
        return
    # Half types compute in float32 and round once.
    tolerance = max(epsilon(tensor.dtype), 4 * min(epsilon(tensor.dtype), 2.0**-23))
    floor = np.finfo(actual.dtype).smallest_subnormal.astype(np.float64) + tolerance * scale
    with np.errstate(all="ignore"):
        near = np.abs(actual - expected) <= tolerance * np.abs(expected) + floor
    good = (near & np.isfinite(expected)) | (actual == expected)
    good |= np.isnan(actual) & np.isnan(expected)
    assert good.all(), f"{actual[~good][:5]} != {expected[~good][:5]} at {np.argwhere(~good)[:5]}"


def shares_memory(a, b):
    return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()


def svg_texts(svg):
    """The lines of text in a picture, which must be well formed and hold no script or link."""
    elements = list(ElementTree.fromstring(svg.encode()).iter())
    tags = {element.tag.rpartition("}")[2] for element in elements}
    assert tags <= {"svg", "g", "title", "text", "rect", "path", "polygon"}
    return [e.text.replace("\xa0", " ") for e in elements if e.tag.endswith("}text")]
