"""A thin sample of the float32 sweep in parity/accuracy.py, plus the inputs known to be hard."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

import rushlight as torch
from helpers import ROOT, assert_close

sweep = SimpleNamespace(**runpy.run_path(str(ROOT / "parity/accuracy.py")))


@pytest.fixture(scope="module")
def inputs():
    limits = np.finfo(np.float32)
    edges = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2, 2**24, limits.max, np.inf]
    edges += [9.011, 10, 87.3365, 88.376, 88.72284, 103.972, 105]  # where exp and tanh saturate
    edges += [np.pi / 2 * turns for turns in (*range(1, 200), 10**4, 10**6, 10**7)]
    bits = np.array(edges, np.float32).view(np.uint32)[:, None] + np.arange(-8, 9)
    around_edges = bits.ravel().astype(np.uint32).view(np.float32)
    ordinary = np.linspace(-110, 110, 20_001, dtype=np.float32)
    return np.concatenate([around_edges, -around_edges, ordinary, *sweep.bit_patterns(65_521)])


def test_the_measure_itself():
    actual = np.array([1 + 2**-22, 2**-149, np.inf, np.nan, np.nan, -0.0], np.float32)
    exact = np.array([1, 0, 1e300, np.nan, 1, 0])
    assert sweep.ulp_errors(actual, exact).tolist() == [2, 1, 0, 0, np.inf, np.inf]


@pytest.mark.parametrize("name", sweep.FUNCTIONS)
def test_float32_is_within_four_ulp(name, inputs):
    error, culprit = sweep.worst_error(sweep.FUNCTIONS[name], inputs)
    assert error <= 4, f"{name} at {culprit!r}"


def test_pow_of_two_tensors_up_to_overflow_and_underflow():
    random = np.random.default_rng(0)
    base = np.exp(random.uniform(-1, 1, 50_000) ** 5 * 88).astype(np.float32)
    base = base[base != 1]
    exponent = (random.uniform(-105, 90, base.size) / np.log(base)).astype(np.float32)
    actual = torch.pow(torch.from_numpy(base), torch.from_numpy(exponent)).numpy()
    assert sweep.ulp_errors(actual, base.astype(np.float64) ** exponent).max() <= 4


@pytest.mark.parametrize(
    ("name", "domain"), [("erfinv", (-1, 1)), ("gammaln", (-30, 30)), ("digamma", (-30, 30))]
)
def test_special_functions_of_floats(name, domain, inputs):
    values = np.concatenate(
        [inputs[inputs > 0], np.linspace(*domain, 9973, dtype=np.float32)[1:-1]]
    )
    values = values[(values > 0) | (values != np.round(values))]
    with np.errstate(over="ignore"):
        expected = getattr(special, name)(values.astype(np.float64)).astype(np.float32)
    assert_close(getattr(torch.special, name)(torch.from_numpy(values)), expected, scale=1e-6)


@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sqrt", "erf"]
)
def test_float64_over_its_whole_range(name):
    patterns = np.random.default_rng(0).integers(0, 2**64, 10_000, np.uint64).view(np.float64)
    values = np.concatenate([patterns, np.linspace(-750, 750, 10_001), [5e-324, 1e-310, 709.78]])
    with np.errstate(all="ignore"):
        expected = getattr(special if name == "erf" else np, name)(values)
    assert_close(getattr(torch, name)(torch.from_numpy(values)), expected)
