"""Exchanging what two tensor objects hold."""

from rushlight._core._tensor import Tensor


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Gives each of two leaves the other's values, gradient, class and attributes."""
    if not (t1.is_leaf and t2.is_leaf):
        raise RuntimeError("swap_tensors: both must be leaves; detach() them first")
    held = [(x.data, x.requires_grad, x.grad, type(x), dict(vars(x))) for x in (t2, t1)]
    for x, (data, requires_grad, grad, cls, attributes) in zip((t1, t2), held, strict=True):
        x.grad = None
        x.requires_grad_(False).data = data
        x.requires_grad_(requires_grad).grad = grad
        object.__setattr__(x, "__class__", cls)
        vars(x).clear()
        vars(x).update(attributes)
