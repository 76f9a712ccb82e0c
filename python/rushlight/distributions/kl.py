"""Kullback-Leibler divergences, looked up by the classes of the two distributions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any, TypeVar

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight.distributions._bounded import ContinuousBernoulli
from rushlight.distributions._categories import Categorical, OneHotCategorical
from rushlight.distributions._combined import Independent
from rushlight.distributions._counts import Bernoulli, Binomial, Geometric, Poisson
from rushlight.distributions._gamma import Beta, Dirichlet, Exponential, Gamma
from rushlight.distributions._location_scale import Cauchy, Laplace, Normal, Uniform
from rushlight.distributions._tails import Pareto
from rushlight.distributions._transformed import Gumbel, HalfNormal, TransformedDistribution
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from rushlight.distributions.multivariate_normal import MultivariateNormal, _batch_mahalanobis
from rushlight.distributions.utils import (
    _doubled,
    _narrowed,
    _sum_rightmost,
    euler_constant,
)

__all__ = ["kl_divergence", "register_kl"]

_Rule = Callable[[Any, Any], Tensor]
_Gaussian = MultivariateNormal | LowRankMultivariateNormal
_R = TypeVar("_R", bound=_Rule)

_KL_REGISTRY: dict[tuple[type, type], _Rule] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_R], _R]:
    """A decorator for the function that `kl_divergence` calls on these classes and their own."""
    if not (isinstance(type_p, type) and isinstance(type_q, type)):
        raise TypeError(f"register_kl: expected two classes, not {type_p!r} and {type_q!r}")
    return _rule([type_p], [type_q])


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over draws from p, for each member of a batch."""
    return _rule_for(type(p), type(q))(p, q)  # type: ignore[arg-type]


def _rule(firsts: list[type], seconds: list[type] | None = None) -> Callable[[_R], _R]:
    def enter(rule: _R) -> _R:
        _KL_REGISTRY.update(dict.fromkeys(product(firsts, seconds or firsts), rule))
        _rule_for.cache_clear()
        return rule

    return enter


@cache
def _rule_for(type_p: type, type_q: type) -> _Rule:
    """The rule for the nearest bases, where nearness to the first class counts for more."""
    for pair in product(type_p.__mro__, type_q.__mro__):
        if pair in _KL_REGISTRY:
            return _KL_REGISTRY[pair]
    raise _no_rule(type_p, type_q)


def _no_rule(type_p: type, type_q: type) -> NotImplementedError:
    return NotImplementedError(
        f"No KL(p || q) is implemented for {type_p.__name__} and {type_q.__name__}; add one with"
        " register_kl"
    )


def _terms(log_p: Tensor, log_q: Tensor) -> Tensor:
    """`p * log(p / q)` for each outcome, with its limits where either is impossible."""
    never_p, never_q = log_p.isneginf(), log_q.isneginf()
    finite = log_p.exp() * (log_p - log_q).masked_fill(never_p | never_q, 0)
    return finite.masked_fill(never_q & ~never_p, math.inf)


@_rule([Categorical])
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _terms(p._true_logits(), q._true_logits()).sum(-1)


@_rule([OneHotCategorical])
def _one_hot(p: OneHotCategorical, q: OneHotCategorical) -> Tensor:
    return _categorical(p._categorical, q._categorical)


@_rule([Bernoulli])
def _trial(p: Bernoulli | Binomial | Geometric, q: Bernoulli | Binomial | Geometric) -> Tensor:
    success, failure = map(_terms, p._true_log_chances(), q._true_log_chances())
    return success + failure


@_rule([Binomial])
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise NotImplementedError("kl_divergence: q's total_count must not be larger than p's")
    return _C.where(p.total_count > q.total_count, math.inf, p.total_count * _trial(p, q))


@_rule([Geometric])
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    return _trial(p, q) / p.probs


@_rule([Poisson])
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    a, b = _doubled(p.rate), _doubled(q.rate)
    return _narrowed(a.xlogy(a) - a.xlogy(b) - (a - b), p.rate, q.rate)


@_rule([Bernoulli], [Poisson])
def _bernoulli_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs.xlogy(q.rate) - p.entropy()


@_rule([Normal])
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return 0.5 * (ratio.square() + ((p.loc - q.loc) / q.scale).square() - 1) - ratio.log()


@_rule([HalfNormal])
def _half_normal(p: HalfNormal, q: HalfNormal) -> Tensor:
    return kl_divergence(p.base_dist, q.base_dist)


@_rule([MultivariateNormal, LowRankMultivariateNormal])
def _multivariate_normal(p: _Gaussian, q: _Gaussian) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"kl_divergence: the events are {p.event_shape} and {q.event_shape}")
    if isinstance(q, MultivariateNormal):
        factor = q._unbroadcasted_scale_tril
        own = p._unbroadcasted_scale_tril if isinstance(p, MultivariateNormal) else p.scale_tril
        spread = _C.linalg_solve_triangular(factor, own, upper=False)
        squares = spread.square().sum((-2, -1)) + _batch_mahalanobis(factor, q.loc - p.loc)
    elif isinstance(p, MultivariateNormal):
        squares = q._trace_with(p._unbroadcasted_scale_tril, 0) + q._squares(q.loc - p.loc)
    else:
        squares = q._trace_with(p.cov_factor, p.cov_diag) + q._squares(q.loc - p.loc)
    return q._log_volume() - p._log_volume() + 0.5 * (squares - p.event_shape[0])


@_rule([ExponentialFamily])
def _one_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise _no_rule(type(p), type(q))
    return p._cross_term(q._natural_params) - p._cross_term(p._natural_params)


@_rule([Laplace])
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    gap, ratio = (p.loc - q.loc).abs(), p.scale / q.scale
    return gap / q.scale + ratio * (-gap / p.scale).exp() - ratio.log() - 1


@_rule([Normal], [Laplace])
def _normal_laplace(p: Normal, q: Laplace) -> Tensor:
    z = (p.loc - q.loc) / p.scale
    mean_size = math.sqrt(2 / math.pi) * (-0.5 * z.square()).exp() + z * (z / math.sqrt(2)).erf()
    return (2 * q.scale).log() + mean_size * p.scale / q.scale - p.entropy()


@_rule([Cauchy])
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    reach = (p.scale + q.scale).hypot(p.loc - q.loc) / 2
    return (reach / p.scale).log() + (reach / q.scale).log()


@_rule([Dirichlet])
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    shift = ((_doubled(p.concentration) - q.concentration) * p._mean_log()).sum(-1)
    return _narrowed(q._log_area() - p._log_area() + shift, p.concentration, q.concentration)


@_rule([Gamma])
def _gamma(p: Gamma, q: Gamma) -> Tensor:
    a, b, ratio = _doubled(p.concentration), _doubled(q.concentration), _doubled(q.rate) / p.rate
    shapes = (a - b) * a.digamma() + b.lgamma() - a.lgamma()
    return _narrowed(shapes + a * (ratio - 1) - b * ratio.log(), p.rate, q.rate)


@_rule([Beta])
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


@_rule([Independent])
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: the reinterpreted_batch_ndims must be equal")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@_rule([TransformedDistribution])
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError("kl_divergence: the transforms and event shapes must be equal")
    return kl_divergence(p.base_dist, q.base_dist)


# The other rules are the cross-entropy less p's entropy. Each q needs only a few moments of p.


def _escapes(p: Distribution, q: Distribution) -> Any:
    """Where p puts mass outside the interval that supports q."""
    p_high, q_high = (getattr(x.support, "upper_bound", math.inf) for x in (p, q))
    return (p.support.lower_bound < q.support.lower_bound) | (p_high > q_high)


def _from_cross_entropy(p: Distribution, q: Distribution, cross_entropy: Tensor) -> Tensor:
    escapes = _C.as_tensor(_escapes(p, q), device=cross_entropy.device)
    return _C.where(escapes, math.inf, cross_entropy - p.entropy())


def _uniform_mean_log(low: Tensor, high: Tensor) -> Tensor:
    return (high.xlogy(high) - low.xlogy(low)) / (high - low) - 1


def _mean_log(p: Beta | Exponential | Pareto | Uniform) -> Tensor:
    if isinstance(p, Pareto):
        return p.scale.log() + 1 / p.alpha
    if isinstance(p, Beta):
        return _narrowed(p._dirichlet._mean_log()[..., 0], p.concentration1)
    if isinstance(p, Uniform):
        return _uniform_mean_log(p.low, p.high)
    return -euler_constant - p.rate.log()


def _log_mean_exp(p: Exponential | Gamma | Gumbel | Normal | Uniform, t: Tensor) -> Tensor:
    """The logarithm of the mean of `exp(-t * x)`, for a positive t."""
    if isinstance(p, Normal):
        return t * (t * p.variance / 2 - p.loc)
    if isinstance(p, Gumbel):
        return (1 + t * p.scale).lgamma() - t * p.loc
    if isinstance(p, Uniform):
        span = t * (p.high - p.low)
        return (-(-span).expm1() / span).log() - t * p.low
    return -(t / p.rate).log1p() * (p.concentration if isinstance(p, Gamma) else 1)


@_rule([Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform], [Normal])
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    squares = (p.variance + (p.mean - q.loc).square()) / q.variance
    return q.entropy() + (squares - 1) / 2 - p.entropy()


@_rule([Exponential, Gamma, Gumbel, Normal, Uniform], [Gumbel])
def _to_gumbel(p: Any, q: Gumbel) -> Tensor:
    tail = (_log_mean_exp(p, 1 / q.scale) + q.loc / q.scale).exp()
    result: Tensor = q.scale.log() + (p.mean - q.loc) / q.scale + tail - p.entropy()
    return result


@_rule([Beta, ContinuousBernoulli, Exponential, Gamma, Pareto, Uniform], [Exponential])
def _to_exponential(p: Distribution, q: Exponential) -> Tensor:
    return _from_cross_entropy(p, q, q.rate * p.mean - q.rate.log())


@_rule([Beta, Exponential, Pareto, Uniform], [Gamma])
def _to_gamma(p: Beta | Exponential | Pareto | Uniform, q: Gamma) -> Tensor:
    a = q.concentration
    log_area = a.lgamma() - a * q.rate.log()
    return _from_cross_entropy(p, q, log_area + q.rate * p.mean - (a - 1) * _mean_log(p))


@_rule([Uniform], [Beta])
def _uniform_beta(p: Uniform, q: Beta) -> Tensor:
    heads = (q.concentration1 - 1) * _mean_log(p)
    tails = (q.concentration0 - 1) * _uniform_mean_log(1 - p.high, 1 - p.low)
    return _from_cross_entropy(p, q, q._dirichlet._log_area().to(heads.dtype) - heads - tails)


@_rule([Pareto, Uniform], [Pareto])
def _to_pareto(p: Pareto | Uniform, q: Pareto) -> Tensor:
    log_area = -q.alpha.log() - q.alpha * q.scale.log()
    return _from_cross_entropy(p, q, log_area + (q.alpha + 1) * _mean_log(p))


@_rule([Beta, ContinuousBernoulli, Uniform], [ContinuousBernoulli])
def _to_continuous_bernoulli(p: Distribution, q: ContinuousBernoulli) -> Tensor:
    return _from_cross_entropy(p, q, q._log_normalizer(q.logits) - q.logits * p.mean)


@_rule([Beta, ContinuousBernoulli, Uniform], [Uniform])
def _to_uniform(p: Distribution, q: Uniform) -> Tensor:
    return _from_cross_entropy(p, q, q.entropy())


@_rule([Gumbel, Laplace, Normal], [Beta, ContinuousBernoulli, Exponential, Gamma, Pareto, Uniform])
@_rule([Exponential, Gamma, Pareto], [Beta, ContinuousBernoulli, Uniform])
@_rule([Beta, ContinuousBernoulli, Exponential, Gamma], [Pareto])
@_rule([Poisson], [Bernoulli, Binomial])
def _infinite(p: Distribution, q: Distribution) -> Tensor:
    """The support of p reaches beyond that of q."""
    return _C.full_like(p.mean + q.mean, math.inf)
