"""Promotion and casts. The tables are PyTorch's answers."""

import pickle

import numpy as np
import pytest

import rushlight as torch
from helpers import DTYPES, assert_equal, name_of, numpy_dtype, rounded, sample, to_numpy

SHORT_NAMES = ("b", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64")
BY_NAME = dict(zip((*SHORT_NAMES, "c32", "c64", "c128"), DTYPES, strict=True))

# Rows and columns are in the order of DTYPES.
WITH_VECTOR = """
b    u8   i8   i16  i32  i64  f16  bf16 f32  f64  c32  c64  c128
u8   u8   i16  i16  i32  i64  f16  bf16 f32  f64  c32  c64  c128
i8   i16  i8   i16  i32  i64  f16  bf16 f32  f64  c32  c64  c128
i16  i16  i16  i16  i32  i64  f16  bf16 f32  f64  c32  c64  c128
i32  i32  i32  i32  i32  i64  f16  bf16 f32  f64  c32  c64  c128
i64  i64  i64  i64  i64  i64  f16  bf16 f32  f64  c32  c64  c128
f16  f16  f16  f16  f16  f16  f16  f32  f32  f64  c32  c64  c128
bf16 bf16 bf16 bf16 bf16 bf16 f32  bf16 f32  f64  c64  c64  c128
f32  f32  f32  f32  f32  f32  f32  f32  f32  f64  c64  c64  c128
f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  c128 c128 c128
c32  c32  c32  c32  c32  c32  c32  c64  c64  c128 c32  c64  c128
c64  c64  c64  c64  c64  c64  c64  c64  c64  c128 c64  c64  c128
c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128
"""
# A dash marks a complex bfloat16 result, which is not one of our dtypes.
WITH_ZERO_DIM = """
b    u8   i8   i16  i32  i64  f16  bf16 f32  f64  c32  c64  c128
u8   u8   u8   u8   u8   u8   f16  bf16 f32  f64  c32  c64  c128
i8   i8   i8   i8   i8   i8   f16  bf16 f32  f64  c32  c64  c128
i16  i16  i16  i16  i16  i16  f16  bf16 f32  f64  c32  c64  c128
i32  i32  i32  i32  i32  i32  f16  bf16 f32  f64  c32  c64  c128
i64  i64  i64  i64  i64  i64  f16  bf16 f32  f64  c32  c64  c128
f16  f16  f16  f16  f16  f16  f16  f16  f16  f16  c32  c32  c32
bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 -    -    -
f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  c64  c64  c64
f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  c128 c128 c128
c32  c32  c32  c32  c32  c32  c32  c32  c32  c32  c32  c32  c32
c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c64
c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128
"""
# The columns are True, 1, 1.0 and 1 + 0j.
WITH_NUMBER = """
b    i64  f32  c64
u8   u8   f32  c64
i8   i8   f32  c64
i16  i16  f32  c64
i32  i32  f32  c64
i64  i64  f32  c64
f16  f16  f16  c32
bf16 bf16 bf16 -
f32  f32  f32  c64
f64  f64  f64  c128
c32  c32  c32  c32
c64  c64  c64  c64
c128 c128 c128 c128
"""

every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=name_of)


@every_dtype
def test_promotion(dtype):
    vector = torch.ones(2, dtype=dtype)
    for table, others in (
        (WITH_VECTOR, [torch.ones(2, dtype=other) for other in DTYPES]),
        (WITH_ZERO_DIM, [torch.ones((), dtype=other) for other in DTYPES]),
        (WITH_NUMBER, [True, 1, 1.0, 1 + 0j]),
    ):
        row = table.strip().splitlines()[DTYPES.index(dtype)].split()
        for other, name in zip(others, row, strict=True):
            assert_equal(vector * other, [1, 1], BY_NAME.get(name, torch.complex64))
            assert_equal(other * vector, [1, 1], BY_NAME.get(name, torch.complex64))


def test_mixed_operands_are_cast_before_the_op(device):
    small = torch.tensor([200], dtype=torch.uint8, device=device)
    assert_equal(small + torch.tensor([-1], dtype=torch.int8, device=device), [199], torch.int16)
    assert_equal(small + 100, [44], torch.uint8)
    a, b = sample(5000, torch.int16), sample(5000, torch.float64)
    assert_equal(torch.tensor(a, device=device) * torch.tensor(b, device=device), a * b)


def test_in_place_and_out_keep_the_targets_dtype(device):
    x = torch.ones(2, device=device)
    assert_equal(x.add_(x.double()), [2, 2], torch.float32)
    out = torch.empty(2, dtype=torch.float64, device=device)
    assert_equal(torch.add(x.int(), 1, out=out), [3, 3], torch.float64)


@every_dtype
def test_casts_from(dtype, device):
    values = sample(131, dtype, (0, 120))
    tensor = torch.tensor(values, dtype=dtype, device=device)
    for target in DTYPES:
        kept = values if target.is_complex or target is torch.bool else values.real
        assert_equal(tensor.to(target), rounded(kept, target), target)
        assert_equal(tensor[::-2].to(target), rounded(kept, target)[::-2], target)


def test_casts_to_integers_truncate_and_wrap(device):
    assert_equal(torch.tensor([-1.9, -0.5, 2.9], device=device).int(), [-1, 0, 2])
    assert_equal(torch.tensor([-1, 256, 2**40 + 3], device=device).byte(), [255, 0, 3])
    assert_equal(torch.tensor([-0.0, 0.1, np.nan], device=device).bool(), [False, True, True])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=name_of)
def test_half_types_widen_exactly_and_round_to_even(dtype, device):
    patterns = np.arange(2**16, dtype=np.uint16)
    with np.errstate(invalid="ignore"):
        if dtype is torch.float16:
            exact = patterns.view(np.float16).astype(np.float32)
        else:
            exact = (patterns.astype(np.uint32) << 16).view(np.float32)
        assert_equal(
            torch.tensor(patterns.view(np.int16), device=device).view(dtype).float(), exact
        )
        ties = exact[:-1] / 2 + exact[1:] / 2
    for values in (exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)):
        values = values[~np.isnan(values)]
        assert_equal(torch.tensor(values, device=device).to(dtype), rounded(values, dtype))
    extremes = torch.tensor([3.4e38, -3.4e38, np.nan], device=device)
    assert_equal(extremes.to(dtype), [np.inf, -np.inf, np.nan])


@pytest.mark.parametrize(
    ("method", "type_name"),
    [
        ("half", "HalfTensor"),
        ("bfloat16", "BFloat16Tensor"),
        ("float", "FloatTensor"),
        ("double", "DoubleTensor"),
        ("byte", "ByteTensor"),
        ("short", "ShortTensor"),
        ("int", "IntTensor"),
        ("long", "LongTensor"),
        ("bool", "BoolTensor"),
    ],
)
def test_ways_to_name_a_cast(method, type_name):
    x, typed = torch.tensor([0, 1], dtype=torch.int8), getattr(torch, type_name)
    cast = getattr(x, method)()
    assert isinstance(cast, typed)
    assert not isinstance(x, typed)
    assert cast.type() == f"torch.{type_name}"
    for other in (x.type(typed), x.type(cast.type()), x.type(cast.dtype), x.type_as(cast)):
        assert_equal(other, [0, 1], typed.dtype)
    assert x.to(cast).dtype is x.to("cpu", cast.dtype).dtype is typed.dtype


def test_a_cast_that_changes_nothing_returns_the_tensor():
    x = torch.ones(2)
    assert x.float() is x.to(torch.float32) is x.to("cpu") is x.cpu() is x.type_as(x) is x
    assert x.to(torch.float32, copy=True).data_ptr() != x.data_ptr()


def test_aliases():
    assert (torch.half, torch.float, torch.double) == (torch.float16, torch.float32, torch.float64)
    assert (torch.short, torch.int, torch.long) == (torch.int16, torch.int32, torch.int64)
    assert (torch.chalf, torch.cfloat, torch.cdouble) == DTYPES[-3:]


@every_dtype
def test_dtype_facts(dtype):
    x = torch.ones(1, dtype=dtype)
    size = {torch.bfloat16: 2, torch.complex32: 4}.get(dtype, numpy_dtype(dtype).itemsize)
    assert isinstance(dtype, torch.dtype)
    assert x.element_size() == dtype.itemsize == size
    assert x.is_floating_point() == dtype.is_floating_point == ("float" in name_of(dtype))
    assert type(x.item()) is type(x.tolist()[0]) is type(to_numpy(x).item())
    assert pickle.loads(pickle.dumps(dtype)) is dtype


def test_default_dtype(set_default_dtype):
    assert torch.get_default_dtype() is torch.float32
    set_default_dtype(torch.float64)
    integers = torch.arange(2)
    for x in (torch.tensor(1.0), torch.Tensor(2), torch.rand(1), integers / 2, integers.exp()):
        assert x.dtype is torch.float64
    assert torch.tensor(1j).dtype is torch.complex128
    assert (torch.ones(1, dtype=torch.float32) * 2.0).dtype is torch.float32
