"""The common element-wise ops, in every length, layout, dtype and form."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import rushlight as torch
from helpers import (
    DTYPES,
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REAL_PART,
    REALS,
    assert_close,
    assert_equal,
    name_of,
    numpy_dtype,
    rounded,
    sample,
)

ANY, POSITIVE, WIDE = (-4, 4), (0.25, 4), (-100, 100)
BITS = (torch.bool, *INTEGERS)
ORDERED = (torch.bool, *REALS)


def same(dtype):
    return dtype


def floating(dtype):
    return dtype if dtype in INEXACT else torch.float32


def real(dtype):
    return REAL_PART.get(dtype, dtype)


def boolean(dtype):
    return torch.bool


class Op(NamedTuple):
    name: str
    reference: Callable
    domains: tuple  # one per operand
    dtypes: tuple = NUMBERS
    result: Callable = same

    def __call__(self, *tensors, **keywords):
        return getattr(torch, self.name)(*tensors, **keywords)

    def samples(self, dtype, *shapes):
        return [
            sample(shapes[i % len(shapes)], dtype, domain, seed=i)
            for i, domain in enumerate(self.domains)
        ]

    def check(self, actual, arrays, dtype):
        result = self.result(dtype)
        if result in INEXACT:
            arrays = [np.asarray(array) * np.float64(1) for array in arrays]
        with np.errstate(all="ignore"):
            expected = self.reference(*arrays)
        # A part of a complex result may be the small difference of larger terms.
        scale = 4.0 * np.abs(expected) if dtype.is_complex else 0.0
        assert_close(actual, rounded(expected, result), result, scale=scale)


def sign(x):
    return x / np.abs(x) if np.iscomplexobj(x) else np.sign(x)


OPS = [
    Op("abs", np.abs, (WIDE,), NUMBERS, real),
    Op("bitwise_not", np.invert, (WIDE,), BITS),
    Op("conj_physical", np.conj, (ANY,)),
    Op("cos", np.cos, (WIDE,), DTYPES, floating),
    Op("exp", np.exp, (ANY,), DTYPES, floating),
    Op("log", np.log, (POSITIVE,), DTYPES, floating),
    Op("neg", np.negative, (WIDE,)),
    Op("relu", lambda x: np.maximum(x, 0), (ANY,), REALS),
    Op("sgn", sign, (ANY,)),
    Op("sigmoid", lambda x: 1 / (1 + np.exp(-x)), (ANY,), DTYPES, floating),
    Op("sin", np.sin, (WIDE,), DTYPES, floating),
    Op("sqrt", np.sqrt, (POSITIVE,), DTYPES, floating),
    Op("square", np.square, (WIDE,)),
    Op("tanh", np.tanh, (ANY,), DTYPES, floating),
    Op("add", np.add, (WIDE, WIDE), DTYPES),
    Op("bitwise_and", np.bitwise_and, (WIDE, WIDE), BITS),
    Op("bitwise_or", np.bitwise_or, (WIDE, WIDE), BITS),
    Op("bitwise_xor", np.bitwise_xor, (WIDE, WIDE), BITS),
    Op("div", np.divide, (WIDE, POSITIVE), DTYPES, floating),
    Op("floor_divide", np.floor_divide, (WIDE, POSITIVE), REALS),
    Op("maximum", np.maximum, (ANY, ANY), ORDERED),
    Op("minimum", np.minimum, (ANY, ANY), ORDERED),
    Op("mul", np.multiply, (WIDE, WIDE), DTYPES),
    Op("pow", np.power, (POSITIVE, ANY), INEXACT),
    Op("pow", np.power, (ANY, (0, 9)), INTEGERS),
    Op("remainder", np.remainder, (WIDE, POSITIVE), REALS),
    Op("sub", np.subtract, (WIDE, WIDE)),
    Op("eq", np.equal, (ANY, ANY), DTYPES, boolean),
    Op("ge", np.greater_equal, (ANY, ANY), ORDERED, boolean),
    Op("gt", np.greater, (ANY, ANY), ORDERED, boolean),
    Op("le", np.less_equal, (ANY, ANY), ORDERED, boolean),
    Op("lt", np.less, (ANY, ANY), ORDERED, boolean),
    Op("ne", np.not_equal, (ANY, ANY), DTYPES, boolean),
    Op("clamp", lambda x, low, high: np.minimum(np.maximum(x, low), high), (ANY,) * 3, REALS),
]
OPERATORS = {
    "abs": "abs",
    "bitwise_not": "invert",
    "neg": "neg",
    "add": "add",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "div": "truediv",
    "floor_divide": "floordiv",
    "mul": "mul",
    "pow": "pow",
    "remainder": "mod",
    "sub": "sub",
    **{name: name for name in ("eq", "ge", "gt", "le", "lt", "ne")},
}
# Empty, each side of every vector width, and past the buffers through which casts are staged.
LENGTHS = (0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 4099)
THREADED_LENGTH = 70_001
SPECIAL = np.array([0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 7.5, np.inf, -np.inf, np.nan])


def cases(ops, dtypes_of):
    params = [pytest.param(o, d, id=f"{o.name}-{name_of(d)}") for o in ops for d in dtypes_of(o)]
    return pytest.mark.parametrize(("op", "dtype"), params)


def usual_dtype(op):
    return [torch.float32 if torch.float32 in op.dtypes else torch.int32]


def tensors(arrays, dtype, device):
    return [torch.tensor(array, dtype=dtype, device=device) for array in arrays]


@cases(OPS, lambda op: op.dtypes)
def test_values_at_every_length(op, dtype, device):
    arrays = op.samples(dtype, LENGTHS[-1])
    whole = tensors(arrays, dtype, device)
    results = [op(*(tensor[:length] for tensor in whole)) for length in LENGTHS]
    joined = [np.concatenate([array[:length] for length in LENGTHS]) for array in arrays]
    op.check(torch.cat(results), joined, dtype)


@cases(OPS, usual_dtype)
def test_on_several_threads(op, dtype, device, set_threads):
    set_threads(3)
    arrays = op.samples(dtype, THREADED_LENGTH)
    op.check(op(*tensors(arrays, dtype, device)), arrays, dtype)


@cases(OPS, usual_dtype)
def test_strided_operands(op, dtype, device):
    arrays = op.samples(dtype, (38, 38))
    whole = tensors(arrays, dtype, device)
    for view in (
        lambda x: x.T,
        lambda x: x[::2, 1::3],
        lambda x: x[::-1, ::-1],
        lambda x: x[1:, 1:],
        lambda x: x[:, 3],
        lambda x: x[2, 3],
    ):
        op.check(op(*map(view, whole)), list(map(view, arrays)), dtype)
    op.check(op(whole[0].T, *whole[1:]), [arrays[0].T, *arrays[1:]], dtype)


@cases([op for op in OPS if len(op.domains) > 1], usual_dtype)
def test_broadcasting(op, dtype, device):
    for shapes in (
        [(5, 19), (19,)],
        [(5, 1), (1, 19)],
        [(3, 150), (3, 1)],
        [(), (2, 3)],
        [(2, 3), ()],
        [(2, 1, 3, 1, 2, 1, 2), (2, 1, 3, 1, 2, 1)],
        [(0, 3), (1, 3)],
    ):
        arrays = op.samples(dtype, *shapes)
        op.check(op(*tensors(arrays, dtype, device)), arrays, dtype)


@cases([op for op in OPS if len(op.domains) > 1 and not op.name.endswith("imum")], usual_dtype)
def test_numbers_as_operands(op, dtype, device):
    array = op.samples(dtype, 37)[0]
    tensor = torch.tensor(array, dtype=dtype, device=device)
    for number in (1, 2, 3, np.int64(5), *([0.5, -0.5, -1.0, 1.75] if dtype in FLOATS else [])):
        numbers = [number, number + 1][: len(op.domains) - 1]
        op.check(op(tensor, *numbers), [array, *numbers], dtype)


@cases(OPS, usual_dtype)
def test_method_in_place_and_out_forms(op, dtype, device):
    arrays = op.samples(dtype, (5, 7))
    first, *rest = tensors(arrays, dtype, device)
    expected = op(first, *rest)
    assert getattr(first, op.name)(*rest).equal(expected)

    resized = torch.empty(0, dtype=expected.dtype, device=device)
    assert op(first, *rest, out=resized) is resized
    assert resized.equal(expected)

    frame = torch.zeros(5, 14, dtype=expected.dtype, device=device)
    op(first, *rest, out=frame[:, ::2])
    assert frame[:, ::2].equal(expected)
    assert not frame[:, 1::2].any()

    assert_equal(first, arrays[0])
    assert getattr(first, op.name + "_")(*rest) is first
    assert first.equal(expected.to(dtype))


@cases([op for op in OPS if op.name in OPERATORS], usual_dtype)
def test_operator_forms(op, dtype, device):
    arrays = op.samples(dtype, 21)
    operands = tensors(arrays, dtype, device)
    apply = getattr(operator, f"__{OPERATORS[op.name]}__")
    op.check(apply(*operands), arrays, dtype)
    if len(operands) == 2:
        op.check(apply(operands[0], 3), [arrays[0], 3], dtype)
        op.check(apply(3, operands[1]), [3, arrays[1]], dtype)
    if assign := getattr(operator, f"__i{OPERATORS[op.name]}__", None):
        assert assign(*operands) is operands[0]
        op.check(operands[0], arrays, dtype)


@cases([op for op in OPS if op.name != "sgn"], lambda op: [d for d in FLOATS if d in op.dtypes])
def test_zeros_infinities_and_nan(op, dtype, device):
    arrays = [grid.ravel() for grid in np.meshgrid(*[SPECIAL] * len(op.domains))]
    op.check(op(*tensors(arrays, dtype, device)), arrays, dtype)


@pytest.mark.parametrize("dtype", INTEGERS, ids=name_of)
def test_integers_at_their_limits(dtype, device):
    limits = np.iinfo(numpy_dtype(dtype))
    edges = np.array([limits.min, limits.min + 1, -3, -1, 1, 2, limits.max - 1, limits.max])
    edges = rounded(edges, dtype)
    a, b = edges[:, None], edges[edges != 0]
    x, y = tensors([a, b], dtype, device)
    for apply in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod):
        with np.errstate(over="ignore"):
            assert_equal(apply(x, y), apply(a, b), dtype)


@pytest.mark.parametrize("dtype", [torch.int32, torch.float32], ids=name_of)
def test_rounding_modes(dtype, device):
    a, b = tensors([[7, -7, 7, -7, 6], [2, 2, -2, -2, -3]], dtype, device)
    assert_equal(a.div(b, rounding_mode="trunc"), [3, -3, -3, 3, -2], dtype)
    assert_equal(a.div(b, rounding_mode="floor"), [3, -4, -4, 3, -2], dtype)
    assert_equal(a.div(b, rounding_mode=None), [3.5, -3.5, -3.5, 3.5, -2], torch.float32)


@pytest.mark.parametrize("dtype", [torch.int64, torch.float32, torch.complex64], ids=name_of)
def test_alpha_scales_the_second_operand(dtype, device):
    a, b = tensors([[1, 2, 3], [10, 20, 30]], dtype, device)
    assert_equal(torch.add(a, b, alpha=2), [21, 42, 63], dtype)
    assert_equal(torch.sub(a, b, alpha=3), [-29, -58, -87], dtype)
    assert_equal(a.add_(5, alpha=-1), [-4, -3, -2], dtype)


def test_integer_to_a_negative_tensor_power(device):
    base, exponent = tensors([[2, 1, -1, -1], [-1, -5, -2, -3]], torch.int64, device)
    assert_equal(base**exponent, [0, 1, 1, -1])


def test_sign_of_special_values(device):
    values = torch.tensor([-np.inf, -0.0, 0.0, np.inf, np.nan], device=device)
    assert_equal(values.sgn(), [-1, 0, 0, 1, 0])
    assert_equal(torch.tensor([0j, -2j], device=device).sgn(), [0, -1j])


def test_clamp_with_one_bound(device):
    x = torch.tensor([-2.0, 0.5, 3.0, np.nan], device=device)
    assert_equal(x.clamp(min=0), [0, 0.5, 3, np.nan])
    assert_equal(x.clamp(max=1), [-2, 0.5, 1, np.nan])
    assert_equal(x.clamp(max=torch.zeros(4, device=device)), [-2, 0, 0, np.nan])


def test_integers_out_of_range_keep_their_value(device):
    x = torch.tensor([0, 44, 255], dtype=torch.uint8, device=device)
    assert_equal(x == 300, [False] * 3)
    assert_equal(x > -1, [True] * 3)
    assert_equal(x.long() < 2**70, [True] * 3)
    assert_equal(x.clamp(-5, 300), [0, 44, 255], torch.uint8)


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_where(dtype, device):
    mask, a, b = sample((3, 67), torch.bool), sample(67, dtype), sample((3, 1), dtype, seed=1)
    condition = torch.tensor(mask, device=device)
    x, y = tensors([a, b], dtype, device)
    assert_equal(torch.where(condition, x, y), np.where(mask, a, b), dtype)
    assert_equal(torch.where(condition, x, False), np.where(mask, a, 0), dtype)


def test_where_with_only_a_condition(device):
    mask = sample((4, 5, 6), torch.bool)
    assert_equal(torch.stack(torch.where(torch.tensor(mask, device=device))), np.nonzero(mask))


def test_equal_and_allclose(device):
    x = torch.tensor([1.0, np.inf, np.nan], device=device)
    assert x[:2].equal(x[:2].clone())
    assert not x.equal(x)
    assert not x[:1].equal(x[0])
    assert torch.allclose(x[:2], x[:2] + 1e-6)
    assert not torch.allclose(x[:2], x[:2] + 1e-3)
    assert torch.allclose(x[:2], x[:2] + 1e-3, atol=2e-3)
    assert not torch.allclose(x[1], x[0], rtol=1e9)
    assert not torch.allclose(x, x)
    assert torch.allclose(x, x, equal_nan=True)


def test_result_keeps_the_layout_of_its_operands(device):
    x = torch.ones(3, 4, device=device)
    assert (x.T + 1).stride() == (1, 4)
    assert (x.T * x.T).stride() == (1, 4)
    assert x[::-1, ::2].neg().stride() == (2, 1)


@pytest.mark.parametrize("size", [6, 260])
def test_overlapping_write_reads_its_input_first(size, device):
    for target, source in (
        (lambda x: x[1:], lambda x: x[:-1]),
        (lambda x: x, lambda x: x.T),
        (lambda x: x, lambda x: x[0]),
        (lambda x: x, lambda x: x[::-1, ::-1]),
    ):
        array = sample((size, size), torch.int32, WIDE)
        tensor = torch.tensor(array, device=device)
        target(tensor).add_(source(tensor))
        np.add(target(array), source(array).copy(), out=target(array))
        assert_equal(tensor, array)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=name_of)
@pytest.mark.parametrize("name", ["add", "sub", "mul", "div"])
def test_half_arithmetic_rounds_once(name, dtype):
    a = torch.arange(-(2**15), 2**15).short().view(dtype)[3:]
    b = a[torch.randperm(len(a), generator=torch.Generator().manual_seed(0))]
    expected = getattr(torch, name)(a.float(), b.float()).to(dtype)
    for result in (getattr(torch, name)(a, b), getattr(a, name + "_")(b)):
        torch.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True)


def test_each_element_is_written_once_in_place_at_any_length():
    for length in range(1, 70):
        x = torch.ones(5, length)
        x += torch.arange(length, dtype=torch.float32)
        assert x.tolist() == [list(range(1, length + 1))] * 5
