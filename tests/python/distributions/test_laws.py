"""Draws, densities and divergences agree with each other, also where PyTorch's do not."""

import pytest
from scipy import stats

import rushlight as torch
from rushlight import distributions as D
from rushlight.distributions import constraints

pytestmark = pytest.mark.once

DRAWS = 40_000


@pytest.fixture(autouse=True)
def _seeded(set_default_dtype):
    set_default_dtype(torch.float64)
    torch.manual_seed(0)


def test_every_correlation_of_lkj_has_the_same_law():
    factor = D.LKJCholesky(4, 1.5).sample([5000])
    for row, column in torch.tril_indices(4, 4, -1).T:
        correlations = (factor @ factor.mT)[:, row, column]
        assert stats.kstest((correlations.numpy() + 1) / 2, "beta", (2.5, 2.5)).pvalue > 1e-3


@pytest.mark.parametrize(
    "pair",
    [
        lambda: (D.Wishart(5.0, torch.eye(2)), D.Wishart(4.0, torch.tensor([[2, 0.5], [0.5, 1]]))),
        lambda: (D.Uniform(0.2, 0.7), D.ContinuousBernoulli(0.8)),
        lambda: (D.Pareto(2.0, 3.0), D.Pareto(1.0, 2.0)),
    ],
)
def test_a_divergence_is_the_mean_log_ratio(pair):
    p, q = pair()
    draws = p.sample([DRAWS])
    ratios = p.log_prob(draws) - q.log_prob(draws)
    assert abs(D.kl_divergence(p, q) - ratios.mean()) < 4 * ratios.std() / DRAWS**0.5


def test_kumaraswamys_mode_is_its_peak():
    law, grid = D.Kumaraswamy(2.0, 5.0), torch.linspace(0.001, 0.999, 999)
    assert abs(law.mode - grid[law.log_prob(grid).argmax()]) < 1e-3


@pytest.mark.parametrize("name", ["positive", "unit_interval", "simplex", "corr_cholesky"])
def test_a_bijection_reaches_its_constraint_and_returns(name):
    constraint, x = getattr(constraints, name), torch.randn(5, 6)
    y = D.biject_to(constraint)(x)
    assert constraint.check(y).all()
    torch.testing.assert_close(D.biject_to(constraint).inv(y), x)
