"""Optimizers and learning-rate schedules."""

from typing import TYPE_CHECKING

from rushlight._imports import _lazy
from rushlight._imports._submodules import add_submodules
from rushlight.optim._adam import Adam, Adamax, AdamW, NAdam, RAdam
from rushlight.optim._adaptive import Adadelta, Adagrad, RMSprop, Rprop
from rushlight.optim._descent import ASGD, SGD
from rushlight.optim._matrices import Adafactor, Muon
from rushlight.optim.lbfgs import LBFGS
from rushlight.optim.optimizer import Optimizer
from rushlight.optim.sparse_adam import SparseAdam

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SparseAdam",
    "lr_scheduler",
    "swa_utils",
]

add_submodules(
    __name__,
    _adafactor=("Adafactor",),
    _muon=("Muon",),
    adadelta=("Adadelta",),
    adagrad=("Adagrad",),
    adam=("Adam",),
    adamax=("Adamax",),
    adamw=("AdamW",),
    asgd=("ASGD",),
    nadam=("NAdam",),
    radam=("RAdam",),
    rmsprop=("RMSprop",),
    rprop=("Rprop",),
    sgd=("SGD",),
)

if TYPE_CHECKING:
    from rushlight.optim import lr_scheduler, swa_utils

_lazy.complete(__name__)
