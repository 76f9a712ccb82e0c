"""Probability distributions over tensors, with the same seeded draws as PyTorch's."""

import sys as _sys

from rushlight._imports import _lazy
from rushlight.distributions import _relaxed
from rushlight.distributions import constraints as constraints
from rushlight.distributions import kl as kl
from rushlight.distributions import transforms as transforms
from rushlight.distributions import utils as utils
from rushlight.distributions._bounded import ContinuousBernoulli as ContinuousBernoulli
from rushlight.distributions._bounded import Kumaraswamy as Kumaraswamy
from rushlight.distributions._bounded import LogisticNormal as LogisticNormal
from rushlight.distributions._bounded import VonMises as VonMises
from rushlight.distributions._categories import Categorical as Categorical
from rushlight.distributions._categories import Multinomial as Multinomial
from rushlight.distributions._categories import OneHotCategorical as OneHotCategorical
from rushlight.distributions._categories import (
    OneHotCategoricalStraightThrough as OneHotCategoricalStraightThrough,
)
from rushlight.distributions._combined import Independent as Independent
from rushlight.distributions._combined import MixtureSameFamily as MixtureSameFamily
from rushlight.distributions._counts import Bernoulli as Bernoulli
from rushlight.distributions._counts import Binomial as Binomial
from rushlight.distributions._counts import Geometric as Geometric
from rushlight.distributions._counts import NegativeBinomial as NegativeBinomial
from rushlight.distributions._counts import Poisson as Poisson
from rushlight.distributions._gamma import Beta as Beta
from rushlight.distributions._gamma import Chi2 as Chi2
from rushlight.distributions._gamma import Dirichlet as Dirichlet
from rushlight.distributions._gamma import Exponential as Exponential
from rushlight.distributions._gamma import Gamma as Gamma
from rushlight.distributions._gamma import StudentT as StudentT
from rushlight.distributions._location_scale import Cauchy as Cauchy
from rushlight.distributions._location_scale import Laplace as Laplace
from rushlight.distributions._location_scale import Normal as Normal
from rushlight.distributions._location_scale import Uniform as Uniform
from rushlight.distributions._matrices import LKJCholesky as LKJCholesky
from rushlight.distributions._matrices import Wishart as Wishart
from rushlight.distributions._relaxed import RelaxedBernoulli as RelaxedBernoulli
from rushlight.distributions._relaxed import RelaxedOneHotCategorical as RelaxedOneHotCategorical
from rushlight.distributions._tails import FisherSnedecor as FisherSnedecor
from rushlight.distributions._tails import GeneralizedPareto as GeneralizedPareto
from rushlight.distributions._tails import InverseGamma as InverseGamma
from rushlight.distributions._tails import Pareto as Pareto
from rushlight.distributions._tails import Weibull as Weibull
from rushlight.distributions._transformed import Gumbel as Gumbel
from rushlight.distributions._transformed import HalfCauchy as HalfCauchy
from rushlight.distributions._transformed import HalfNormal as HalfNormal
from rushlight.distributions._transformed import LogNormal as LogNormal
from rushlight.distributions._transformed import TransformedDistribution as TransformedDistribution
from rushlight.distributions.constraint_registry import biject_to as biject_to
from rushlight.distributions.constraint_registry import transform_to as transform_to
from rushlight.distributions.distribution import Distribution as Distribution
from rushlight.distributions.exp_family import ExponentialFamily as ExponentialFamily
from rushlight.distributions.kl import kl_divergence as kl_divergence
from rushlight.distributions.kl import register_kl as register_kl
from rushlight.distributions.lowrank_multivariate_normal import (
    LowRankMultivariateNormal as LowRankMultivariateNormal,
)
from rushlight.distributions.multivariate_normal import MultivariateNormal as MultivariateNormal
from rushlight.distributions.transforms import *  # noqa: F403

_IRREGULAR_HOMES = {
    "ExpRelaxedCategorical": "relaxed_categorical",
    "ExponentialFamily": "exp_family",
    "FisherSnedecor": "fishersnedecor",
    "LKJCholesky": "lkj_cholesky",
    "LogitRelaxedBernoulli": "relaxed_bernoulli",
    "LowRankMultivariateNormal": "lowrank_multivariate_normal",
    "OneHotCategoricalStraightThrough": "one_hot_categorical",
    "RelaxedOneHotCategorical": "relaxed_categorical",
    "StudentT": "studentT",
}


def _add_submodules() -> None:
    """Scripts import each class from a module of its own name, as in `normal.Normal`."""
    for name, value in (globals() | vars(_relaxed)).items():
        if isinstance(value, type) and issubclass(value, Distribution) and name[0] != "_":
            words = "".join(f"_{c.lower()}" if c.isupper() else c for c in name)[1:]
            home = _IRREGULAR_HOMES.get(name, words)
            path = f"{__name__}.{home}"
            fresh = type(_sys)(path, f"PyTorch's path to {name}.")
            module = globals()[home] = _sys.modules.setdefault(path, fresh)
            setattr(module, name, value)


_add_submodules()

_lazy.export_all(__name__)
