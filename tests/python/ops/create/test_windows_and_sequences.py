"""`signal.windows` and `quasirandom`, beside SciPy's."""

import numpy
import pytest
from scipy.signal import windows
from scipy.stats import qmc

import rushlight as torch

pytestmark = pytest.mark.once


@pytest.mark.parametrize("sym", [True, False])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("bartlett", "blackman", "cosine", "hamming", "hann", "nuttall")),
        ("exponential", {"tau": 2.0}),
        ("gaussian", {"std": 1.5}),
        ("general_cosine", {"a": [0.4, 0.5, 0.1]}),
        ("kaiser", {"beta": 6.0}),
    ],
)
def test_a_window(name, options, sym):
    for size in 1, 6, 7:
        got = getattr(torch.signal.windows, name)(size, sym=sym, dtype=torch.float64, **options)
        expected = getattr(windows, name)(size, sym=sym, **options)
        numpy.testing.assert_allclose(got, expected, atol=1e-12)


def test_sobols_sequence_goes_on_from_draw_to_draw():
    engine = torch.quasirandom.SobolEngine(40)
    points = torch.cat([engine.draw(5), engine.fast_forward(3).draw(8)])
    expected = qmc.Sobol(40, scramble=False).random(16)
    numpy.testing.assert_array_equal(points, numpy.delete(expected, [5, 6, 7], 0))


def test_scrambled_points_stay_one_to_a_stratum():
    points = torch.quasirandom.SobolEngine(5, scramble=True, seed=1).draw(32)
    assert (points * 32).long().sort(0).values.T.tolist() == [[*range(32)]] * 5
