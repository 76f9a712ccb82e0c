"""Every distribution's draws, densities, moments and gradients; transforms; and divergences."""

import itertools
from functools import partial

import torch
import torch.distributions as D

PARAMETERS = []  # of the distribution that is being described


GAMMA_BASED = D.Gamma, D.Beta, D.Dirichlet, D.StudentT, D.FisherSnedecor, D.InverseGamma


def parameter(values):
    PARAMETERS.append(values.requires_grad_())
    return values


def real(*shape):
    return parameter(torch.randn(shape))


def positive(*shape):
    return parameter(torch.rand(shape) * 3 + 0.3)


def chance(*shape):
    return parameter(torch.rand(shape) * 0.8 + 0.1)


def spread(*batch):
    root = torch.randn(*batch, 3, 3)
    return root @ root.mT + torch.eye(3)


def squashed():
    steps = [D.TanhTransform(cache_size=1), D.AffineTransform(torch.ones(2, 1), -2.0)]
    return D.TransformedDistribution(D.Normal(real(3), 0.4), steps)


def mixture():
    components = D.Independent(D.Normal(real(2, 4, 3), positive(4, 3)), 1)
    return D.MixtureSameFamily(D.Categorical(logits=real(2, 4)), components)


MAKERS = {
    "Bernoulli": lambda: D.Bernoulli(chance(2, 3)),
    "Bernoulli by logits": lambda: D.Bernoulli(logits=real(2, 3)),
    "Beta": lambda: D.Beta(positive(2, 3), positive(3)),
    "Binomial": lambda: D.Binomial(40, chance(2, 3)),
    "Binomial by logits": lambda: D.Binomial(torch.tensor([3, 5, 9]), logits=real(2, 3)),
    "Categorical": lambda: D.Categorical(positive(2, 3, 4)),
    "Categorical by logits": lambda: D.Categorical(logits=real(4)),
    "Categorical with a mask": lambda: D.Categorical(logits=real(4) + torch.arange(4).log()),
    "Cauchy": lambda: D.Cauchy(real(2, 3), positive(3)),
    "Chi2": lambda: D.Chi2(positive(2, 3)),
    "Dirichlet": lambda: D.Dirichlet(positive(2, 3, 4)),
    "Dirichlet with corners": lambda: D.Dirichlet(chance(2, 3, 4)),
    "Exponential": lambda: D.Exponential(positive(2, 3)),
    "Gamma": lambda: D.Gamma(positive(2, 3), positive(3)),
    "Geometric": lambda: D.Geometric(chance(2, 3)),
    "Gumbel": lambda: D.Gumbel(real(2, 3), positive(3)),
    "HalfCauchy": lambda: D.HalfCauchy(positive(2, 3)),
    "HalfNormal": lambda: D.HalfNormal(positive(2, 3)),
    "Independent": lambda: D.Independent(D.Normal(real(2, 3), positive(3)), 1),
    "Laplace": lambda: D.Laplace(real(2, 3), positive(3)),
    "LogNormal": lambda: D.LogNormal(real(2, 3), chance(3)),
    "MixtureSameFamily": mixture,
    "Multinomial": lambda: D.Multinomial(7, positive(2, 3, 4)),
    "MultivariateNormal": lambda: D.MultivariateNormal(real(2, 3), spread()),
    "MultivariateNormal by precision": lambda: D.MultivariateNormal(real(2, 1, 3), None, spread(4)),
    "MultivariateNormal by factor": lambda: D.MultivariateNormal(
        real(2, 3), scale_tril=torch.linalg.cholesky(spread(4, 1))
    ),
    "ContinuousBernoulli": lambda: D.ContinuousBernoulli(logits=positive(2, 3) * real(3).sign()),
    "FisherSnedecor": lambda: D.FisherSnedecor(positive(2, 3) * 2, positive(3) * 3),
    "GeneralizedPareto": lambda: D.GeneralizedPareto(real(2, 3), positive(3), chance(3) - 0.4),
    "InverseGamma": lambda: D.InverseGamma(positive(2, 3) + 0.5, positive(3)),
    "Kumaraswamy": lambda: D.Kumaraswamy(positive(2, 3) + 1, positive(3) + 1),
    "LKJCholesky": lambda: D.LKJCholesky(2, positive(2, 3) + 1),
    "LogisticNormal": lambda: D.LogisticNormal(real(2, 3), chance(3)),
    "LowRank": lambda: D.LowRankMultivariateNormal(real(2, 3), real(4, 1, 3, 2), positive(3)),
    "Pareto": lambda: D.Pareto(positive(2, 3), positive(3) + 0.5),
    "VonMises": lambda: D.VonMises(real(2, 3), positive(3)),
    "Weibull": lambda: D.Weibull(positive(2, 3), positive(3) + 1),
    "Wishart": lambda: D.Wishart(positive(2) + 4, spread()),
    "Normal": lambda: D.Normal(real(2, 3), positive(3)),
    "Normal of numbers": lambda: D.Normal(1, 2),
    "OneHotCategorical": lambda: D.OneHotCategorical(logits=real(2, 3, 4)),
    "StraightThrough": lambda: D.OneHotCategoricalStraightThrough(logits=real(2, 4)),
    "Poisson": lambda: D.Poisson(positive(2, 3) * 6),
    "StudentT": lambda: D.StudentT(positive(2, 3), real(3), 2.0),
    "Transformed": squashed,
    "Uniform": lambda: D.Uniform(chance(2, 3) - 0.2, 1.0),
}

TRANSFORMS = {
    "Affine": lambda: D.AffineTransform(real(3), real(3), event_dim=1),
    "Cat": lambda: D.CatTransform([D.ExpTransform(), D.TanhTransform()], -1, [1, 2]),
    "CorrCholesky": D.CorrCholeskyTransform,
    "CumulativeDistribution": lambda: D.CumulativeDistributionTransform(D.Normal(0, 1)),
    "StickBreaking": D.StickBreakingTransform,
    "Compose": lambda: D.ComposeTransform([D.ExpTransform(), D.AffineTransform(1, 2, 1)]),
    "Exp": D.ExpTransform,
    "Independent": lambda: D.IndependentTransform(D.SigmoidTransform(), 2),
    "Inverse": lambda: D.ExpTransform().inv,
    "Power": lambda: D.PowerTransform(torch.tensor([2.0, -1.0, 0.5])),
    "Reshape": lambda: D.ReshapeTransform((2, 3), (6,)),
    "Sigmoid": D.SigmoidTransform,
    "Softplus": D.SoftplusTransform,
    "Tanh": D.TanhTransform,
}


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except (NotImplementedError, ValueError) as error:
        return type(error).__name__


def gradients(tensor):
    if not tensor.requires_grad:
        return None
    total = tensor.atan().sum()
    return torch.autograd.grad(total, PARAMETERS, retain_graph=True, materialize_grads=True)


def describe(make):
    torch.manual_seed(0)
    PARAMETERS.clear()
    d = make()
    found = {"text": repr(d), "shapes": [d.batch_shape, d.event_shape], "rsample": d.has_rsample}
    for name in ("mean", "mode", "variance", "stddev"):
        found[name] = attempt(getattr, d, name)
    if isinstance(d, D.Kumaraswamy):
        del found["mode"]  # which PyTorch gives as NaN
    draws = d.sample((5,))
    found["draws"] = [draws, d.sample(), d.expand((2, *d.batch_shape)).sample((2,))]
    found["log_prob"] = [d.log_prob(draws), gradients(d.log_prob(draws))]
    found["entropy"] = attempt(d.entropy)
    found["support"] = [attempt(d.enumerate_support), d.support.check(draws)]
    found["cdf"] = [attempt(d.cdf, draws), attempt(d.icdf, torch.tensor(0.3))]
    found["outside"] = attempt(d.log_prob, torch.full(draws.shape, torch.nan))
    if d.has_rsample and not isinstance(d, D.Wishart):  # PyTorch's has no gradient
        moving = d.rsample((4,))
        # PyTorch approximates the slopes of gamma draws, to about three digits.
        is_rough = isinstance(d, GAMMA_BASED)
        found["moving"] = moving, [g / (10 if is_rough else 1) for g in gradients(moving) or ()]
    return found, torch.rand(1)


def transform(make):
    torch.manual_seed(0)
    t, x = make(), chance(4, 2, 3)
    y = t(x)
    d = D.TransformedDistribution(D.Beta(positive(2, 3), 2.0), t)
    shapes = [t.domain.event_dim, t.codomain.event_dim, d.batch_shape, d.event_shape]
    return repr(t), y, t.inv(y), t.log_abs_det_jacobian(x, y), shapes, d.log_prob(y)


# It gives a negative number for the first, and infinity for the second.
WRONG_IN_PYTORCH = {("Wishart", "Wishart"), ("Uniform", "ContinuousBernoulli")}


def divergences(pairs):
    found = {}
    for p, q in sorted(set(pairs) - WRONG_IN_PYTORCH):
        torch.manual_seed(0)
        found[f"{p}, {q}"] = attempt(D.kl_divergence, MAKERS[p](), MAKERS[q]())
    return found


def onto_constraints():
    torch.manual_seed(0)
    C, x = D.constraints, torch.randn(2, 3, 3)
    sets = [C.real_vector, C.positive, C.less_than(2.0), C.unit_interval, C.interval(1.0, 3.0)]
    sets += [C.simplex, C.lower_cholesky, C.positive_definite, C.corr_cholesky]
    sets += [C.cat([C.real, C.positive], -1, [1, 2]), C.stack([C.real, C.positive], 0)]
    found = []
    for constraint, registry in itertools.product(sets, (D.biject_to, D.transform_to)):
        if not isinstance(t := attempt(registry, constraint), str):
            found.append([repr(constraint), repr(t), t(x), t.inv(t(x)), constraint.check(t(x))])
    return found


def correlations():
    torch.manual_seed(0)
    return D.LKJCholesky(5, positive(3)).log_prob(D.CorrCholeskyTransform()(real(2, 1, 10)))


CONTINUOUS = [
    "ContinuousBernoulli",
    "Pareto",
    "Beta",
    "Exponential",
    "Gamma",
    "Gumbel",
    "Laplace",
    "Normal",
    "Uniform",
]
CASES = {
    **{name: partial(describe, make) for name, make in MAKERS.items()},
    **{f"{name}Transform": partial(transform, make) for name, make in TRANSFORMS.items()},
    "transforms onto constraints": onto_constraints,
    "density of correlations": correlations,
    "divergences of Gaussians": partial(
        divergences, list(itertools.permutations(["LowRank", "MultivariateNormal"]))
    ),
    "divergences in a family": partial(divergences, [(name, name) for name in MAKERS]),
    "divergences of counts": partial(
        divergences, [("Bernoulli", "Poisson"), ("Poisson", "Bernoulli"), ("Poisson", "Binomial")]
    ),
    **{
        f"divergence of {p} from {q}": partial(divergences, [(p, q)])
        for p, q in itertools.permutations(CONTINUOUS, 2)
    },
}
