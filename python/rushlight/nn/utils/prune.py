"""Pruning: `name` becomes the parameter `name_orig` times the buffer `name_mask`."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any, TypeVar

import rushlight
from rushlight._core._tensor import Tensor
from rushlight.nn.modules.module import Module

_Module = TypeVar("_Module", bound=Module)


def _count(amount: float, available: int) -> int:
    """How many to prune: an int is a number, and a float a share."""
    if not isinstance(amount, numbers.Real):
        raise TypeError(f"prune: amount must be an int or a float, not {amount!r}")
    is_number = isinstance(amount, numbers.Integral)
    if not 0 <= amount <= (most := available if is_number else 1):
        raise ValueError(f"prune: amount={amount} must be from 0 to {most}")
    return int(amount) if is_number else round(amount * available)


def _without(mask: Tensor, scores: Tensor, count: int, *, largest: bool) -> Tensor:
    places = scores.flatten().topk(count, largest=largest).indices
    return mask.flatten().index_fill(0, places, 0).view(mask.shape)


def _check_channels(t: Tensor, dim: int) -> None:
    if t.ndim < 2:
        raise ValueError(f"prune: the shape {list(t.shape)} has no channels; prune it unstructured")
    if not -t.ndim <= dim < t.ndim:
        raise IndexError(f"prune: {dim=} is out of range for the shape {list(t.shape)}")


class BasePruningMethod:
    """The hook that applies a mask before each call. A subclass defines `compute_mask`.

    Its `PRUNING_TYPE` says what that sees of a tensor that is pruned again: the remaining elements
    ("unstructured"), the remaining channels along its `dim` ("structured"), or all ("global").
    """

    PRUNING_TYPE: str
    dim: int
    _tensor_name: str

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with zeros where the scores `t` say to prune."""
        raise NotImplementedError(f"{type(self).__name__} must define compute_mask")

    @property
    def _computed_name(self) -> str:
        return self._tensor_name

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    def apply_mask(self, module: Module) -> Tensor:
        """The module's original tensor times its mask."""
        original: Tensor = getattr(module, f"{self._tensor_name}_orig")
        return original * module.get_buffer(f"{self._tensor_name}_mask").to(original.dtype)

    def remove(self, module: Module) -> None:
        """Makes the tensor an ordinary parameter again. The caller takes this hook away."""
        name = self._tensor_name
        original = module.get_parameter(f"{name}_orig")
        original.data = self.apply_mask(module).detach()
        for suffix in ("", "_orig", "_mask"):
            delattr(module, name + suffix)
        module.register_parameter(name, original)

    def prune(
        self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None
    ) -> Tensor:
        """A pruned copy of a tensor."""
        mask = rushlight.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), mask)

    def _narrowed(self, scores: Tensor, mask: Tensor) -> Tensor:
        """The mask, after pruning what it has left."""
        remaining: Any
        if self.PRUNING_TYPE == "unstructured":
            remaining = mask == 1
        elif self.PRUNING_TYPE == "structured":
            _check_channels(scores, self.dim)
            channels = mask.movedim(self.dim, 0).flatten(1).sum(1) != 0
            remaining = (*[slice(None)] * (self.dim % mask.ndim), channels)
        elif self.PRUNING_TYPE == "global":
            remaining = ...
        else:
            raise ValueError(f"prune: unrecognized PRUNING_TYPE {self.PRUNING_TYPE!r}")
        narrowed = mask.clone()
        narrowed[remaining] = self.compute_mask(scores[remaining], mask[remaining]).to(mask.dtype)
        return narrowed

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Tensor | None = None,
        **kwargs: Any,
    ) -> BasePruningMethod:
        """Prunes a parameter, or prunes it further. The other arguments go to the constructor."""
        latest = method = cls(*args, **kwargs)
        method._tensor_name = name
        scores = _scores(getattr(module, name), importance_scores).detach()
        if (key := _hook_key(module, name)) is None:
            original = module.get_parameter(name)
            mask = method.compute_mask(scores, rushlight.ones_like(original))
            delattr(module, name)
            module.register_parameter(f"{name}_orig", original)
        else:
            mask = method._narrowed(scores, _mask_of(module, name))
            earlier = module._forward_pre_hooks.pop(key)
            method = earlier if isinstance(earlier, PruningContainer) else PruningContainer(earlier)
            method.add_pruning_method(latest)
        module.register_buffer(f"{name}_mask", mask)
        module.register_forward_pre_hook(method)
        method(module, ())
        return method


def _scores(t: Tensor, given: Tensor | None) -> Tensor:
    if given is not None and given.shape != t.shape:
        raise AssertionError(
            f"prune: importance_scores has the shape {list(given.shape)}, not {list(t.shape)}"
        )
    return t if given is None else given


def _hook_key(module: Module, name: str) -> int | None:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, BasePruningMethod) and hook._tensor_name == name:
            return int(key)
    return None


def _mask_of(module: Module, name: str) -> Tensor:
    if _hook_key(module, name) is None:
        return rushlight.ones_like(getattr(module, name))
    return module.get_buffer(f"{name}_mask")


class PruningContainer(BasePruningMethod):
    """The methods by which one tensor has been pruned, in order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self._tensor_name = args[0]._tensor_name
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Appends a method, which must be for the same tensor."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"{type(method).__name__} is not a BasePruningMethod")
        if method._tensor_name != self._tensor_name:
            raise ValueError(f"this prunes {self._tensor_name!r}, not {method._tensor_name!r}")
        self._pruning_methods += (method,)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return self[-1]._narrowed(t, default_mask)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]


class Identity(BasePruningMethod):
    """Prunes nothing, but gives the parameter a mask."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class RandomUnstructured(BasePruningMethod):
    """Prunes random elements. `amount` is a count or a fraction."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = amount

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if (count := _count(self.amount, t.numel())) == 0:
            return default_mask
        return _without(default_mask, rushlight.rand_like(t), count, largest=True)


class L1Unstructured(BasePruningMethod):
    """Prunes the elements nearest to zero. `amount` is a count or a fraction."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = amount

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return _without(default_mask, t.abs(), _count(self.amount, t.numel()), largest=False)


class _Structured(BasePruningMethod):
    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        self.amount = amount
        self.dim = dim

    def _merits(self, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        _check_channels(t, self.dim)
        if (count := _count(self.amount, t.shape[self.dim])) == 0:
            return default_mask
        merits = self._merits(t.movedim(self.dim, 0).flatten(1))
        worst = merits.topk(count, largest=False).indices
        return default_mask.index_fill(self.dim, worst.to(t.device), 0)


class RandomStructured(_Structured):
    """Prunes random slices along `dim`. `amount` is a count or a fraction."""

    def _merits(self, rows: Tensor) -> Tensor:
        return rushlight.rand(len(rows))


class LnStructured(_Structured):
    """Prunes the slices along `dim` with the least n-norm. `amount` is a count or a fraction."""

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        super().__init__(amount, dim)
        self.n = n

    def _merits(self, rows: Tensor) -> Tensor:
        return rushlight.linalg.vector_norm(rows, 2 if self.n == "fro" else float(self.n), 1)


class CustomFromMask(BasePruningMethod):
    """Prunes where the given mask is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != t.shape:
            raise AssertionError(
                f"prune: the mask has the shape {list(self.mask.shape)}, not {list(t.shape)}"
            )
        return default_mask * self.mask.to(default_mask.dtype)


def identity(module: _Module, name: str) -> _Module:
    """Adds a mask of ones, so that the module can load a pruned state."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: _Module, name: str, amount: float) -> _Module:
    """Prunes elements at random. `amount` is a number of those remaining, or as a float a share."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(
    module: _Module, name: str, amount: float, importance_scores: Tensor | None = None
) -> _Module:
    """Prunes the elements of least size."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: _Module, name: str, amount: float, dim: int) -> _Module:
    """Prunes channels along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: _Module,
    name: str,
    amount: float,
    n: float | str,
    dim: int,
    importance_scores: Tensor | None = None,
) -> _Module:
    """Prunes the channels along `dim` whose norm of order `n` is least."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: _Module, name: str, mask: Tensor) -> _Module:
    """Prunes where the mask is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: dict[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prunes several parameters as if they were one vector."""
    pairs, method, given = list(parameters), pruning_method(**kwargs), importance_scores or {}
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured: {pruning_method.__name__} is not unstructured")
    scores = [_scores(getattr(*pair), given.get(pair)).detach() for pair in pairs]
    mask = method._narrowed(
        rushlight.cat([part.flatten() for part in scores]),
        rushlight.cat([_mask_of(*pair).flatten() for pair in pairs]),
    )
    for (module, name), part in zip(pairs, mask.split([x.numel() for x in scores]), strict=True):
        custom_from_mask(module, name, part.view_as(getattr(module, name)))


def remove(module: _Module, name: str) -> _Module:
    """Makes `name` an ordinary parameter again, with its zeros."""
    if (key := _hook_key(module, name)) is None:
        raise ValueError(f"prune.remove: '{name}' of {type(module).__name__} is not pruned")
    module._forward_pre_hooks.pop(key).remove(module)
    return module


def is_pruned(module: Module) -> bool:
    """Whether the module, or any inside it, has a mask."""
    hooks = (hook for part in module.modules() for hook in part._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
