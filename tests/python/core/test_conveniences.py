"""Limits, print options, assert_close and Tensor's small Python-side methods."""

import math

import numpy as np
import pytest

import rushlight as torch
from rushlight.testing import assert_close

pytestmark = pytest.mark.once


def test_constants_and_limits():
    assert (torch.pi, torch.e, torch.inf, torch.newaxis) == (math.pi, math.e, math.inf, None)
    assert math.isnan(torch.nan)
    for name in ("float16", "float32", "float64", "complex64"):
        ours, theirs = torch.finfo(getattr(torch, name)), np.finfo(name)
        for field in ("bits", "eps", "max", "min", "tiny"):
            assert getattr(ours, field) == getattr(theirs, field)
    for name in ("uint8", "int8", "int32", "int64"):
        ours, theirs = torch.iinfo(getattr(torch, name)), np.iinfo(name)
        assert (ours.bits, ours.min, ours.max) == (theirs.bits, theirs.min, theirs.max)
    assert repr(torch.finfo(torch.bfloat16)).startswith("finfo(resolution=0.01, min=-3.38953e+38")
    with pytest.raises(TypeError):
        torch.iinfo(torch.bool)
    with pytest.raises(TypeError):
        torch.finfo(torch.int32)


@pytest.mark.parametrize(
    ("options", "values", "text"),
    [
        ({"precision": 2}, [0.126, 1], "tensor([0.13, 1.00])"),
        ({"sci_mode": True, "precision": 1}, [1.0, 2], "tensor([1.0e+00, 2.0e+00])"),
        ({"sci_mode": False}, [1e-6, 1e4], "tensor([    0.0000, 10000.0000])"),
        ({"threshold": 2, "edgeitems": 1}, [1, 2, 3], "tensor([1,  ..., 3])"),
        ({"threshold": 2, "edgeitems": 0}, [1, 2, 3], "tensor([...], size=(3,))"),
        ({"linewidth": 13}, [1, 2, 3], "tensor([1, 2,\n        3])"),
        ({"profile": "full", "linewidth": math.inf}, [0] * 1001, f"tensor({[0] * 1001})"),
    ],
    ids=range(7),
)
def test_print_options(options, values, text):
    try:
        torch.set_printoptions(**options)
        assert repr(torch.tensor(values)) == text
    finally:
        torch.set_printoptions(profile="default")


def test_default_tensor_type():
    try:
        torch.set_default_tensor_type(torch.DoubleTensor)
        assert torch.ones(1).dtype is torch.float64
    finally:
        torch.set_default_tensor_type("torch.FloatTensor")
    with pytest.raises(TypeError, match="only floating-point"):
        torch.set_default_tensor_type(torch.IntTensor)


def test_small_methods():
    x = torch.tensor([[1, 2], [3, 4]], dtype=torch.int16)
    assert (x.nbytes, x.itemsize, x.nelement(), x.ndimension(), x.is_sparse) == (8, 2, 4, 2, False)
    assert 3 in x and 5 not in x and reversed(x).tolist() == [[3, 4], [1, 2]]
    assert_close(x.new([7.5]), torch.tensor([7], dtype=torch.int16))
    assert x.new(2, 3).shape == x.new(size=(2, 3)).shape == (2, 3) and x.new().shape == (0,)
    assert x.new(x.untyped_storage()).tolist() == [1, 2, 3, 4]
    assert_close(np.negative(x), -x)
    assert_close(np.negative(x[0, 0]), -x[0, 0])
    with pytest.raises(RuntimeError, match="Tensor or scalar"):
        _ = "a" in x


def test_assert_close_accepts():
    x = torch.tensor([1, math.inf, math.nan])
    assert_close({"a": [x + 1e-6, 1.0, None]}, {"a": (x, 1 + 1e-8, None)}, equal_nan=True)
    assert_close(x[:2], x[:2].double(), check_dtype=False)
    assert_close(np.array([10]), np.array([11]), rtol=0.1, atol=0)


@pytest.mark.parametrize(
    ("actual", "expected", "words"),
    [
        (torch.tensor([1.0, 2]), torch.tensor([1.0, 4]), r"2.0 at index \(1,\) \(up to 1e-05"),
        (torch.tensor([2**62]), torch.tensor([2**62 + 1]), "absolute difference: 1"),
        (torch.ones(1), torch.ones(2), "'shape' do not match"),
        (1, 1.0, "'dtype' do not match"),
        (1.0, math.inf, "Scalars are not close"),
        ([[math.nan]], [[math.nan]], r"item \[0\]\[0\]"),
        ([1], [1, 1], "length"),
        ({"a": 1}, {"b": 1}, "keys"),
    ],
)
def test_assert_close_refuses(actual, expected, words):
    with pytest.raises(AssertionError, match=words):
        assert_close(actual, expected)
