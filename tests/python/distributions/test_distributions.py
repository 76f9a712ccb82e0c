"""Distributions, against SciPy, their own draws, and values recorded from PyTorch 2.14.1."""

import copy
import importlib
import math
import pickle

import numpy as np
import pytest
from scipy import special, stats

import rushlight as torch
from rushlight import distributions as D
from rushlight.distributions import Normal, constraints

pytestmark = pytest.mark.once

COVARIANCE = [[2.0, 0.5], [0.5, 1.0]]
SHARES = [0.2, 0.5, 0.3]


def t(values):
    return torch.tensor(values, dtype=torch.float64)


def assert_near(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual.detach().numpy(), expected, rtol=tolerance, atol=tolerance)


# Each distribution, SciPy's twin, and its first draw from seed 0 under PyTorch.
LAWS = {
    "Bernoulli": (D.Bernoulli(t(0.3)), stats.bernoulli(0.3), 0),
    "Beta": (D.Beta(t(2), 3), stats.beta(2, 3), 0.67264),
    "Binomial": (D.Binomial(9, t(0.3)), stats.binom(9, 0.3), 6),
    "Categorical": (D.Categorical(t(SHARES)), stats.rv_discrete(values=(range(3), SHARES)), 2),
    "Cauchy": (D.Cauchy(t(1), 2), stats.cauchy(1, 2), 22.195),
    "Chi2": (D.Chi2(t(3)), stats.chi2(3), 7.4963),
    "Exponential": (D.Exponential(t(2)), stats.expon(scale=0.5), 1.7542),
    "Gamma": (D.Gamma(t(0.7), 2), stats.gamma(0.7, scale=0.5), 0.0035103),
    "Geometric": (D.Geometric(t(0.3)), stats.geom(0.3, loc=-1), 0),
    "Gumbel": (D.Gumbel(t(1), 2), stats.gumbel_r(1, 2), 7.9863),
    "HalfCauchy": (D.HalfCauchy(t(2)), stats.halfcauchy(0, 2), 21.195),
    "HalfNormal": (D.HalfNormal(t(2)), stats.halfnorm(0, 2), 3.082),
    "Laplace": (D.Laplace(t(1), 2), stats.laplace(1, 2), 6.6304),
    "LogNormal": (D.LogNormal(t(1), 0.5), stats.lognorm(0.5, scale=math.e), 5.8738),
    "Normal": (D.Normal(t(1), 2), stats.norm(1, 2), 4.082),
    "Poisson": (D.Poisson(t(4)), stats.poisson(4), 7),
    "StudentT": (D.StudentT(t(5), 1, 2), stats.t(5, 1, 2), 4.6703),
    "Uniform": (D.Uniform(t(1), 3), stats.uniform(1, 2), 2.9401),
}


@pytest.mark.parametrize("name", LAWS)
def test_scalar_laws(name):
    law, twin, first_draw = LAWS[name]
    torch.manual_seed(0)
    assert_near(law.sample(), first_draw, 1e-4)
    draws = law.expand((2, 3)).sample((4,))
    assert draws.shape == (4, 2, 3)
    log_prob = twin.logpmf if law.support.is_discrete else twin.logpdf
    assert_near(law.log_prob(draws), log_prob(draws.numpy()))
    if name != "Poisson":
        assert_near(law.entropy(), twin.entropy())
    if name not in ("Categorical", "Cauchy", "HalfCauchy"):
        assert_near(torch.stack([law.mean, law.variance]), twin.stats())
    if law.has_rsample and name not in ("Beta", "StudentT"):
        assert_near(law.cdf(draws), twin.cdf(draws.numpy()))
        if not isinstance(law, D.Gamma):
            assert_near(law.icdf(law.cdf(draws)), draws.numpy())
    for twin in (copy.deepcopy(law), pickle.loads(pickle.dumps(law))):
        assert torch.equal(twin.log_prob(draws), law.log_prob(draws))


def test_each_class_has_a_module_of_its_name():
    for module, name in [("half_normal", "HalfNormal"), ("studentT", "StudentT"), ("chi2", "Chi2")]:
        home = importlib.import_module(f"rushlight.distributions.{module}")
        assert home is getattr(D, module)
        assert getattr(home, name) is getattr(D, name)


def test_vector_laws():
    torch.manual_seed(0)
    gaussian = stats.multivariate_normal([1, 2], COVARIANCE)
    for law, twin in [
        (D.Dirichlet(t([2, 3, 4])), stats.dirichlet([2, 3, 4])),
        (D.Multinomial(6, t(SHARES)), stats.multinomial(6, SHARES)),
        (D.OneHotCategorical(t(SHARES)), stats.multinomial(1, SHARES)),
        (D.MultivariateNormal(t([1, 2]), t(COVARIANCE)), gaussian),
        (D.MultivariateNormal(t([1, 2]), precision_matrix=t(COVARIANCE).inverse()), gaussian),
    ]:
        log_prob = twin.logpmf if law.support.is_discrete else twin.logpdf
        draws = law.expand((2,)).sample((3,))
        expected = [[log_prob(x) for x in row] for row in draws.numpy()]
        assert_near(law.expand((2,)).log_prob(draws), expected)
        assert_near(law.entropy(), twin.entropy())


def test_a_mixture_weighs_its_components():
    torch.manual_seed(0)
    law = D.MixtureSameFamily(D.Categorical(t(SHARES)), D.Normal(t([-3, 0, 4]), 1))
    assert_near(law.log_prob(t(0.5)), np.log(stats.norm([-3, 0, 4]).pdf(0.5) @ SHARES))
    draws = law.expand((2,)).sample((5000,))
    assert_near(torch.stack([draws.mean(), draws.var()]), [law.mean, law.variance], 0.05)


@pytest.mark.parametrize(
    "transform",
    [
        D.AffineTransform(t(1), -2.0),
        D.ComposeTransform([D.ExpTransform(), D.AffineTransform(1, 2)]),
        D.ExpTransform().inv,
        D.PowerTransform(t(-2)),
        D.SigmoidTransform(),
        D.SoftplusTransform(),
        D.TanhTransform(),
    ],
)
def test_transforms_know_their_slopes(transform):
    x = t(SHARES).requires_grad_()
    y = transform(x)
    (slope,) = torch.autograd.grad(y.sum(), x)
    assert_near(transform.log_abs_det_jacobian(x, y).exp() * transform.sign, slope)
    assert_near(transform.inv(y), SHARES)


def test_a_cached_transform_scores_draws_that_saturate():
    squash = D.IndependentTransform(D.TanhTransform(), 1).with_cache()
    law = D.TransformedDistribution(Normal(torch.full((4, 2), 30.0), 1), squash)
    assert (law.batch_shape, law.event_shape) == ((4,), (2,))
    assert law.log_prob(law.rsample()).isfinite().all()


@pytest.mark.parametrize("shape", [0.05, 0.7, 1, 3, 40, 900, 5e3, 1e7])
def test_gamma_draws_keep_their_quantile(shape):
    torch.manual_seed(0)
    a = torch.full((50,), shape, dtype=torch.float64, requires_grad=True)
    x = D.Gamma(a, 1).rsample()
    x.sum().backward()
    quantile, step = special.gammainc(shape, x.detach().numpy()), shape * 1e-6
    above, below = (special.gammaincinv(shape + s, quantile) for s in (step, -step))
    np.testing.assert_allclose(a.grad, (above - below) / (2 * step), rtol=1e-5)


@pytest.mark.parametrize("pair", [(0.3, 0.5), (1, 1), (2, 3), (0.5, 80), (700, 900)])
def test_beta_draws_keep_their_quantile(pair):
    torch.manual_seed(0)
    both = t(pair).repeat(50, 1).requires_grad_()
    x = D.Beta(*both.unbind(1)).rsample()
    x.sum().backward()
    quantile = special.betainc(*pair, x.detach().numpy())
    for grad, step in zip(both.grad.T, np.diag(pair) * 1e-5, strict=True):
        above, below = (special.betaincinv(*(pair + s), quantile) for s in (step, -step))
        np.testing.assert_allclose(grad, (above - below) / (2 * step.sum()), rtol=1e-5, atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*CPU")
def test_dirichlet_draws_stay_inside_and_have_one_derivative(device):
    a = torch.tensor([[1e-9, 1e-9], [1e-9, 10], [2, 3]], device=device, requires_grad=True)
    x = torch._sample_dirichlet(a)
    assert ((x > 0) & (x < 1)).all()
    (grad,) = torch.autograd.grad(x[:, 0].sum(), a, create_graph=True)
    assert grad.isfinite().all()
    with pytest.raises(NotImplementedError, match="second derivative"):
        grad.sum().backward()


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (D.Bernoulli(t(0.3)), D.Bernoulli(logits=t(1))),
        (D.Beta(t(2), 3), D.Beta(t(4), 2)),
        (D.Beta(t(2), 3), D.Gamma(t(2), 1)),
        (D.Categorical(t([0, 1, 2])), D.Categorical(t(SHARES))),
        (D.Gamma(t(2), 3), D.Gumbel(t(0), 2)),
        (D.Laplace(t(0), 1), D.Normal(t(1), 2)),
        (D.LogNormal(t(0), 1), D.LogNormal(t(1), 2)),
        (
            D.MultivariateNormal(t([1, 2]), t(COVARIANCE)),
            D.MultivariateNormal(t([0, 0]), 3 * t(COVARIANCE)),
        ),
    ],
)
def test_divergences_are_mean_log_ratios(p, q):
    torch.manual_seed(0)
    draws = p.sample((20_000,))
    assert_near(D.kl_divergence(p, q), (p.log_prob(draws) - q.log_prob(draws)).mean(), 0.03)


def test_a_registered_divergence_serves_only_its_subclass():
    class Mine(Normal):
        pass

    assert D.kl_divergence(Mine(0, 1), Normal(0, 1)) == 0
    D.register_kl(Mine, Normal)(lambda p, q: t(7))
    assert D.kl_divergence(Mine(0, 1).expand((2,)), Mine(0, 1)) == 7
    assert D.kl_divergence(Normal(0, 1), Mine(0, 1)) == 0
    assert D.kl_divergence(Normal(0, 1), D.Uniform(0, 1)) == math.inf
    with pytest.raises(NotImplementedError, match="Normal and Poisson"):
        D.kl_divergence(Normal(0, 1), D.Poisson(1))


def test_integer_scores_become_floats():
    for policy in (D.Categorical(torch.tensor([2, 2])), D.Categorical(logits=torch.tensor([2, 2]))):
        assert policy.probs.tolist() == [0.5, 0.5]


def test_masked_categories_add_nothing():
    scores = torch.tensor([0.0, 0.0, -math.inf], requires_grad=True)
    policy = D.Categorical(logits=scores)
    with torch.no_grad():
        assert policy.sample((100,)).max() == 1
    assert policy.probs.requires_grad
    assert_near(policy.entropy(), math.log(2), 1e-6)
    (policy.entropy() + D.kl_divergence(policy, D.Categorical(logits=scores * 2))).backward()
    assert scores.grad.isfinite().all()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Normal(0, -1),
        lambda: Normal([0], 1),
        lambda: Normal(0, 1).log_prob(0.5),
        lambda: Normal(torch.zeros(2), 1).log_prob(torch.zeros(3)),
        lambda: D.Bernoulli(),
        lambda: D.Bernoulli(0.5, 0.5),
        lambda: D.Categorical(logits=t([0, math.nan])),
        lambda: D.Categorical(t(SHARES)).log_prob(t(0.5)),
        lambda: D.Categorical(t(SHARES)).log_prob(torch.tensor(3)),
        lambda: D.Dirichlet(t(SHARES)).log_prob(t([1])),
        lambda: D.Geometric(0.0),
        lambda: D.Independent(Normal(0, 1), 1),
        lambda: D.MultivariateNormal(t([0, 0]), t([[1, 2], [2, 1]])),
        lambda: D.Uniform(1, 0),
    ],
)
def test_mistakes_are_value_errors(mistake):
    with pytest.raises(ValueError):
        mistake()


def test_validation_can_be_turned_off():
    assert D.Uniform(0, 1, validate_args=False).log_prob(t(2)) == -math.inf
    D.Distribution.set_default_validate_args(False)
    try:
        Normal(0, -1)
    finally:
        D.Distribution.set_default_validate_args(True)


def test_a_subclass_is_validated_and_printed():
    class Point(D.Distribution):
        arg_constraints = {"at": constraints.positive}  # noqa: RUF012

        def __init__(self, at):
            self.at = at
            super().__init__(at.shape)

    assert repr(Point(t(2))) == "Point(at: 2.0)"
    assert repr(Point(t(SHARES))) == "Point(at: torch.Size([3]))"
    with pytest.raises(ValueError, match="parameter at"):
        Point(t(0))
    with pytest.raises(NotImplementedError, match="rsample"):
        Point(t(2)).sample()


@pytest.mark.parametrize(
    "name, first, draw, log_prob",
    [
        ("RelaxedBernoulli", 0.5, [0.0973368, 0.989987], [0.352486, 2.19514]),
        ("RelaxedOneHotCategorical", 0.5, [0.0154918, 0.984508], [1.87377]),
        ("NegativeBinomial", 9.5, [5.0, 24.0], [-2.27851, -3.2458]),
    ],
)
def test_relaxed_and_negative_binomial_match_pytorch(name, first, draw, log_prob):
    torch.manual_seed(0)
    law = getattr(torch.distributions, name)(torch.tensor(first), torch.tensor([0.25, 0.75]))
    sample = law.sample()
    assert sample.tolist() == pytest.approx(draw, rel=1e-4)
    assert law.log_prob(sample).flatten().tolist() == pytest.approx(log_prob, rel=1e-4)


def single(value):
    return torch.tensor(float(value))


@pytest.mark.parametrize(
    ("ours", "value", "expected"),
    [
        (D.Binomial(3_000_000, single(2**-10)), 3050, stats.binom(3_000_000, 2**-10).logpmf),
        (D.Binomial(3_000_000, single(0)), 0, lambda _: 0),
        (D.NegativeBinomial(1e6, single(0.5)), 1_001_000, stats.nbinom(1e6, 0.5).logpmf),
        (D.Poisson(single(4e6)), 4_001_000, stats.poisson(4e6).logpmf),
        (D.Gamma(single(2**22), single(2**22)), 1, stats.gamma(2**22, scale=2**-22).logpdf),
        (D.Beta(single(1e6), single(3e6)), 0.25, stats.beta(1e6, 3e6).logpdf),
        (D.StudentT(single(1e7)), 1, stats.t(1e7).logpdf),
        (D.Cauchy(single(0), single(1)), 2.0**80, stats.cauchy.logpdf),
        (D.Bernoulli(single(2**-40)), 1, lambda _: -40 * math.log(2)),
        (D.Bernoulli(logits=single(math.inf)), 1, lambda _: 0),
        (D.Geometric(logits=single(-120)), 3, lambda _: -120),
        (D.Geometric(logits=single(30)), 2, lambda _: -60),
        (D.Categorical(torch.tensor([2**-40, 1])), 0, lambda _: -40 * math.log(2)),
        (
            D.Multinomial(4_000_000, torch.tensor([0.25, 0, 0.75])),
            [1_001_000, 0, 2_999_000],
            stats.multinomial(4_000_000, [0.25, 0, 0.75]).logpmf,
        ),
    ],
)
def test_log_prob_at_extreme_parameters(ours, value, expected):
    found = ours.log_prob(torch.tensor(value, dtype=torch.float32))
    assert found.dtype is torch.float32 and found.item() == pytest.approx(expected(value), abs=2e-4)


@pytest.mark.parametrize("level", [8.0, 25.0, -25.0, -120.0])
def test_divergence_at_confident_logits(level):
    logits, even = single(level).requires_grad_(), D.Bernoulli(single(0.5))
    divergence = D.kl_divergence(D.Bernoulli(logits=logits), even)
    divergence.backward()
    assert divergence.item() == pytest.approx(math.log(2), abs=4e-3)
    assert logits.grad.item() == pytest.approx(level / (2 + 2 * math.cosh(level)), abs=1e-5)
    pair = [D.Categorical(logits=torch.tensor([0, x])) for x in (0.0, level)]
    for reverse in (D.kl_divergence(even, D.Bernoulli(logits=logits)), D.kl_divergence(*pair)):
        assert reverse.item() == pytest.approx(abs(level) / 2 - math.log(2), abs=1e-3)


@pytest.mark.parametrize("level", [1e-2, 1e-4])
def test_beta_with_tiny_concentrations_lands_at_the_ends(device, level):
    torch.manual_seed(0)
    draws = D.Beta(torch.tensor(level, device=device), 3 * level).sample((4000,))
    assert ((draws > 0.4) & (draws < 0.6)).float().mean() < 0.02
    assert draws.mean().item() == pytest.approx(0.25, abs=0.03)


def test_integer_parameters_give_floats():
    one, two = torch.tensor(1), torch.tensor(2)
    assert D.Dirichlet(torch.stack([one, two])).log_prob(torch.tensor([0, 1])) == math.log(2)
    assert D.Poisson(two).log_prob(one).item() == pytest.approx(math.log(2) - 2)


def test_a_subclass_may_probe_an_attribute_while_setting_it():
    class Probing(D.LogNormal):
        def __setattr__(self, name, value):
            hasattr(self, name)
            super().__setattr__(name, value)

    assert Probing(0.0, 1.0).has_rsample
