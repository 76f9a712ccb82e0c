"""Transforms, which turn a function into another and can be nested.

Arguments and results may be tensors, or tuples, lists and dicts of them.
"""

from rushlight.func._derivatives import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp
from rushlight.func._modules import (
    functional_call,
    replace_all_batch_norm_modules_,
    stack_module_state,
)
from rushlight.func._vmap import vmap

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "replace_all_batch_norm_modules_",
    "stack_module_state",
    "vjp",
    "vmap",
]
