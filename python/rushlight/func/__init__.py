"""Transforms, which turn a function into another and can be nested.

Arguments and results may be tensors, or tuples, lists, dicts and registered containers of them.
"""

from rushlight.func._derivatives import grad, grad_and_value, jacrev, vjp
from rushlight.func._forward import hessian, jacfwd, jvp, linearize
from rushlight.func._modules import (
    functional_call,
    replace_all_batch_norm_modules_,
    stack_module_state,
)
from rushlight.func._rarities import debug_unwrap, functionalize
from rushlight.func._rearrange import rearrange
from rushlight.func._vmap import vmap

__all__ = [
    "debug_unwrap",
    "functional_call",
    "functionalize",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "linearize",
    "rearrange",
    "replace_all_batch_norm_modules_",
    "stack_module_state",
    "vjp",
    "vmap",
]
