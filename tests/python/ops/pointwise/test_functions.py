"""Every op in pointwise_list.h, against the function of the same name in NumPy or SciPy.

A new op is picked up by itself. It needs a line in REFERENCES only if neither library has its name.
"""

import numpy as np
import pytest
from scipy import special

import rushlight as torch
from helpers import DTYPES, assert_close, assert_equal, epsilon, name_of, rounded, sample, to_numpy
from pointwise_list import ARITY


def complex_logaddexp(x, y):
    larger = np.where(x.real > y.real, x, y)
    return larger + np.log1p(np.exp(x + y - 2 * larger))


REFERENCES = {
    "angle": lambda x: np.angle(x + 0),
    "bitwise_not": np.invert,
    "conj_physical": np.conj,
    "eq": np.equal,
    "frac": lambda x: x - np.trunc(x),
    "ge": np.greater_equal,
    "gt": np.greater,
    "heaviside": lambda x, y: np.where(x == 0, y, x > 0),
    "ldexp": lambda x, y: x * 2.0**y,
    "le": np.less_equal,
    "lgamma": lambda x: np.where(np.isinf(x), np.inf, special.gammaln(x)),
    "logaddexp": lambda x, y: np.logaddexp(x, y) if np.isrealobj(x) else complex_logaddexp(x, y),
    "lt": np.less,
    "mul": np.multiply,
    "ne": np.not_equal,
    "neg": np.negative,
    "relu": lambda x: np.maximum(x, 0),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sgn": lambda x: x / abs(x) if np.iscomplexobj(x) else np.sign(np.nan_to_num(x)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "sign": lambda x: np.sign(np.nan_to_num(x)),
}
NUMPY_SPELLINGS = {"acos": "arccos", "asin": "arcsin", "atan": "arctan", "bitwise_l": "l"}
NUMPY_SPELLINGS["bitwise_r"] = "r"
ON_INTEGERS = {name for name in ARITY if name.startswith(("bitwise_", "gcd", "lcm"))}
ON_FLOATS = [name for name in ARITY if name not in ON_INTEGERS | {"nextafter"}]
EDGES = np.array(
    [0.0, -0.0, 1, -1, 0.5, -0.5, 2.5, -2.5, 3, -3, 1e-30, 30, np.inf, -np.inf, np.nan]
)


def reference(name, *arrays):
    spelled = next(
        (name.replace(*pair) for pair in NUMPY_SPELLINGS.items() if pair[0] in name), name
    )
    function = REFERENCES.get(name) or getattr(np, spelled, None) or getattr(special, name)
    with np.errstate(all="ignore"):
        return function(*arrays)


def operands(name, dtype, size=150):
    domains = [(-0.99, 0.99), (-6, 6), (1, 9)]
    return [
        np.concatenate([sample(size // 3, dtype, each, seed=i + 1) for each in domains])
        for i in range(ARITY[name])
    ]


def check(name, arrays, dtype, device):
    result = getattr(torch, name)(*(torch.tensor(a, dtype=dtype, device=device) for a in arrays))
    expected = reference(name, *arrays)
    # Near a root, the error follows the size of the terms; and complex formulas have more steps.
    scale = (
        8 * np.maximum(abs(np.nan_to_num(expected * 1.0, posinf=0, neginf=0)), 1)
        if epsilon(result.dtype)
        else 0
    )
    assert_close(result, rounded(expected, result.dtype), scale=scale)


def takes(name, dtype):
    try:
        getattr(torch, name)(*[torch.ones(1, dtype=dtype)] * ARITY[name])
    except RuntimeError:
        return False
    return True


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        pytest.param(name, dtype, id=f"{name}-{name_of(dtype)}")
        for name in ON_FLOATS
        for dtype in (torch.float32, torch.float64, torch.complex128)
        if takes(name, dtype)
    ],
)
def test_values(name, dtype, device):
    check(name, operands(name, dtype), dtype, device)


@pytest.mark.parametrize("name", sorted(ON_INTEGERS))
def test_integer_values(name, device):
    arrays = [sample(99, torch.int64, (-70, 70), seed=i) for i in range(ARITY[name])]
    check(name, arrays, torch.int64, device)


# NumPy's i0 has no limit at infinity, and each library's sinc and ldexp lose theirs in its own way.
@pytest.mark.parametrize("name", [name for name in ON_FLOATS if name not in ("i0", "ldexp")])
def test_zeros_poles_infinities_and_nan(name, device):
    grids = np.meshgrid(*[rounded(EDGES, torch.float32)] * ARITY[name])
    check(name, [grid.ravel() for grid in grids], torch.float32, device)


@pytest.mark.parametrize("name", ON_FLOATS)
def test_every_dtype_agrees_with_double(name):
    op = getattr(torch, name)
    for dtype in (*DTYPES, torch.uint16, torch.uint32, torch.uint64):
        if takes(name, dtype) and dtype is not torch.bool:
            inputs = [torch.tensor([1, 2, 3]).to(dtype), torch.tensor([2, 2, 1]).to(dtype)]
            result = op(*inputs[: ARITY[name]])
            wide = torch.complex128 if dtype.is_complex else torch.float64
            exact = to_numpy(op(*(x.to(wide) for x in inputs[: ARITY[name]])))
            with np.errstate(all="ignore"):
                expected = rounded(
                    exact if epsilon(result.dtype) else exact.astype(int), result.dtype
                )
            assert_close(result, expected, scale=4.0)


@pytest.mark.parametrize("name", ON_FLOATS)
def test_derivatives(name):
    op = getattr(torch, name)
    for dtype in filter(lambda dtype: takes(name, dtype), (torch.float64, torch.complex128)):
        arrays = operands(name, dtype, 9)
        usable = abs(reference(name, *arrays)) < 100
        inputs = [torch.tensor(array[usable], requires_grad=True) for array in arrays]
        result = op(*inputs)
        assert result.requires_grad == (result.dtype is not torch.bool)
        if result.requires_grad:
            assert torch.autograd.gradcheck(op, inputs)
            assert torch.autograd.gradgradcheck(op, inputs)


@pytest.mark.parametrize("name", ARITY)
def test_in_place_and_out_forms(name):
    dtype = torch.int64 if name in ON_INTEGERS else torch.float32
    first, *rest = (torch.tensor(array, dtype=dtype) for array in operands(name, dtype, 9))
    expected = getattr(torch, name)(first, *rest)
    target = torch.empty(0, dtype=expected.dtype)
    assert getattr(torch, name)(first, *rest, out=target) is target
    assert_equal(target, to_numpy(expected))
    assert getattr(first, name + "_")(*rest) is first
    assert_equal(first, to_numpy(expected.to(dtype)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=name_of)
def test_nextafter_and_frexp(dtype, device):
    values = np.append(EDGES, [2.0**-20, 1 - 2.0**-11]).astype(name_of(dtype))
    x = torch.tensor(values, device=device)
    assert_equal(x[:, None].nextafter(x), np.nextafter(values[:, None], values))
    mantissa, exponent = x.frexp()
    assert_equal(mantissa, np.frexp(values)[0], dtype)
    assert_equal(exponent, np.frexp(values)[1], torch.int32)


SPECIAL = {
    "entr": (special.entr, (-1, 4)),
    "erfcx": (special.erfcx, (-5, 40)),
    "i0e": (special.i0e, (-60, 60)),
    "i1": (special.i1, (-60, 60)),
    "i1e": (special.i1e, (-60, 60)),
    "log_ndtr": (special.log_ndtr, (-40, 6)),
    "logit": (special.logit, (0, 1)),
    "ndtr": (special.ndtr, (-9, 9)),
    "ndtri": (special.ndtri, (0, 1)),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_special(name):
    function, domain = SPECIAL[name]
    values = sample(200, torch.float64, domain)
    actual = getattr(torch.special, name)(torch.tensor(values))
    np.testing.assert_allclose(actual, function(values), rtol=1e-12)
    inside = torch.tensor([0.1, 0.6], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(getattr(torch.special, name), [inside])


def test_far_tails_and_negative_arguments():
    tiny = np.array([1e-300, 1e-20, 1 - 2.0**-53])
    np.testing.assert_allclose(torch.special.ndtri(torch.tensor(tiny)), special.ndtri(tiny), 1e-14)
    x = np.array([-7.3, -0.25, 0.01, 2.5, 1e4])
    for n in (1, 2, 5):
        np.testing.assert_allclose(torch.tensor(x).polygamma(n), special.polygamma(n, x), 1e-12)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("chebyshev_polynomial_u", special.eval_chebyu),
        ("hermite_polynomial_h", special.eval_hermite),
        ("laguerre_polynomial_l", special.eval_laguerre),
        ("legendre_polynomial_p", special.eval_legendre),
        ("shifted_chebyshev_polynomial_t", special.eval_sh_chebyt),
    ],
)
def test_orthogonal_polynomials(name, function):
    x, n = sample((5, 1), torch.float64), np.arange(8)
    actual = getattr(torch.special, name)(torch.tensor(x), torch.tensor(n))
    np.testing.assert_allclose(actual, function(n, x), 1e-11)


def test_three_operands(device):
    a, b, c = (sample(9, seed=seed) for seed in range(3))
    x, y, z = (torch.tensor(array, dtype=torch.float32, device=device) for array in (a, b, c))
    assert_close(x.addcmul(y, z, value=0.5), a + 0.5 * b * c, scale=8)
    assert_close(x.clone().addcdiv_(y, z, value=2), a + 2 * b / c, scale=8)
    assert_close(x.lerp(y, z), a + c * (b - a), scale=32)
    assert x.lerp(y, 1.0).equal(y)
    assert_equal((x / 0).nan_to_num(posinf=7, neginf=-7), 7 * np.sign(a))


def test_an_in_place_composition_keeps_what_backward_needs():
    x = torch.tensor([0.25, 0.5], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: x.clone().logit_().sinc_(), [x])
    with pytest.raises(RuntimeError, match="leaf Variable"):
        x.logit_()


def test_writes_through_the_parts_of_complex_numbers_are_differentiated():
    def scale_imaginary(z, w):
        result = z.clone()
        earlier = result.real
        result.imag.mul_(w)
        torch.view_as_real(result)[0].add_(w)
        return result, earlier

    def square_pairs(x):
        result = x.clone()
        torch.view_as_complex(result).square_()
        return result

    z = torch.tensor(sample(3, torch.complex128), requires_grad=True)
    w = torch.tensor(1.5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(scale_imaginary, [z, w])
    assert torch.autograd.gradcheck(scale_imaginary, [z, w])
    assert torch.autograd.gradcheck(square_pairs, [torch.view_as_real(z).detach().requires_grad_()])


def test_unsigned_integers(device):
    top = 2**64 - 1
    x = torch.tensor([top, 5, 2**63], dtype=torch.uint64, device=device)
    assert (x.tolist(), int(x.max()), x.argsort().tolist()) == ([top, 5, 2**63], top, [1, 2, 0])
    assert ((x // 2).tolist(), (x + 1).tolist()) == ([top // 2, 2, 2**62], [0, 6, 2**63 + 1])
    assert ((x > -1).tolist(), (x == top).tolist()) == ([True] * 3, [True, False, False])
    assert x.cpu().numpy().dtype == np.uint64
    assert repr(x.cpu()[0]) == f"tensor({top}, dtype=torch.uint64)"
    assert (x.to(torch.uint16) * 2).tolist() == [65534, 10, 0]
    assert torch.promote_types(torch.uint32, torch.int8) is torch.int64
    with pytest.raises(RuntimeError, match="no integer holds both"):
        x + x.long()
