"""Counts the floating-point operations of products, convolutions and attention."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight._core import _tree
from rushlight.overrides import TorchFunctionMode, redispatch_function

__all__ = ["FlopCounterMode", "register_flop_formula"]

# An op of aten, its operations, and the op and the operations of its derivative.
_Cost = tuple[str, int, str, int]
_formulas: dict[Any, Callable[..., int]] = {}


def register_flop_formula(targets: Any, get_raw: bool = False) -> Callable[[Any], Any]:
    """Decorates the cost of custom ops, which gets shapes in place of tensors, and `out_shape`."""

    def register(formula: Any) -> Any:
        for target in _tree.leaves(targets):
            _formulas[target] = formula if get_raw else _on_shapes(formula)
        return formula

    return register


def _on_shapes(formula: Callable[..., int]) -> Callable[..., int]:
    def on_tensors(*args: Any, out_val: Any, **keywords: Any) -> int:
        given = args, keywords, out_val
        args, keywords, out = _tree.mapped(lambda x: getattr(x, "shape", x), given)
        return formula(*args, out_shape=out, **keywords)

    return on_tensors


def _product(op: str, count: int, *factors: Tensor) -> _Cost:
    """A multiplication and an addition for each term; and the same again for each gradient."""
    backward = (
        "convolution_backward"
        if op == "convolution"
        else op.replace("baddb", "b").replace("add", "")
    )
    return op, 2 * count, backward, 2 * count * sum(x.requires_grad for x in factors)


def _einsum(equation: str, operands: list[Tensor], result: Tensor) -> _Cost | None:
    """The operands are taken from left to right, and only a step that sums is a product."""
    inputs, arrow, kept = equation.replace(" ", "").partition("->")
    terms = [
        term.replace("...", "." * (x.ndim - len(term) + 3))
        for term, x in zip(inputs.split(","), operands, strict=True)
    ]
    kept = kept if arrow else "".join(c for c in inputs if inputs.count(c) == 1)
    batch = math.prod(
        rushlight.broadcast_shapes(
            *(
                [n for c, n in zip(term, x.shape, strict=True) if c == "."]
                for term, x in zip(terms, operands, strict=True)
            )
        )
    )
    sizes = {
        c: n
        for term, x in zip(terms, operands, strict=True)
        for c, n in zip(term, x.shape, strict=True)
        if n > 1 and c != "."
    }
    count, held = 0, set(terms[0])
    for position, term in enumerate(terms[1:], 2):
        needed = set(kept).union(*terms[position:])
        if summed := (held & set(term) & sizes.keys()) - needed:
            count += batch * math.prod(
                sizes.get(c, 1) for c in (held | set(term)) & needed | summed
            )
        held = (held | set(term)) & needed
    return _product("bmm", count, operands[0], operands[-1]) if count else None


def _cost(name: str, args: list[Any], result: Any) -> _Cost | None:
    tensors = [x for x in _tree.leaves(args) if isinstance(x, Tensor)]
    if name == "linear":
        op = "addmm" if len(tensors) > 2 else "mm"
        return _product(op, result.numel() * tensors[0].size(-1), *tensors[:2])
    if name in ("mm", "bmm", "addmm", "baddbmm", "matmul", "__matmul__", "linalg_matmul"):
        left, right = tensors[-2:]
        op = name if name.endswith("mm") else "bmm" if right.ndim > 2 else "mm"
        return _product(op, result.numel() * left.size(-1), left, right) if right.ndim > 1 else None
    if name.startswith("conv") and name.endswith("d"):
        input, weight = tensors[:2]
        places = (input if "transpose" in name else result).numel()
        return _product("convolution", places * weight.shape[1:].numel(), input, weight)
    if name == "scaled_dot_product_attention":
        query, key, value = tensors[:3]
        count = 2 * result.shape[:-1].numel() * key.size(-2) * (query.size(-1) + value.size(-1))
        return "bmm", count, "bmm", 2 * count
    if name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
        weights = [
            x for x in _tree.leaves(args[2 if isinstance(args[3], bool) else 3]) if x.ndim == 2
        ]
        steps = tensors[0].shape[:-1].numel()
        return _product("addmm", steps * sum(x.numel() for x in weights), weights[0], weights[0])
    if name == "einsum" and isinstance(args[0], str):
        return _einsum(args[0], tensors, result)
    return None


class _Counting(TorchFunctionMode):
    def __init__(self, counter: FlopCounterMode) -> None:
        self.counter = counter

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "multi_head_attention_forward":  # it is counted as the ops that it calls
            with self:
                return redispatch_function(func, types, args, kwargs)
        result = func(*args, **kwargs)
        charge, packet = self.counter._charger(), getattr(func, "overloadpacket", func)
        if formula := self.counter._formulas.get(packet):
            charge(packet, formula(*args, out_val=result, **kwargs))
        elif cost := _cost(name, [*args, *kwargs.values()], result):
            op, count, backward_op, backward_count = cost
            charge(getattr(rushlight.ops.aten, op), count)
            if (node := _tree.leaves(result)[0].grad_fn) is not None:
                node.register_prehook(
                    lambda _: charge(getattr(rushlight.ops.aten, backward_op), backward_count)
                )
        return result


class FlopCounterMode:
    """Counts inside a `with` block, by module, forward and backward. It works on `meta`.

    With `display`, it prints the modules down to `depth` at the end.
    """

    def __init__(
        self, mods: Any = None, depth: int = 2, display: bool = True, custom_mapping: Any = None
    ) -> None:
        self.depth, self.display = depth, display
        self.flop_counts: dict[str, dict[Any, int]] = defaultdict(lambda: defaultdict(int))
        self._formulas = _formulas | {op: _on_shapes(f) for op, f in (custom_mapping or {}).items()}
        self._names: dict[Any, str] = {}
        self._open: list[str] = []
        self._undoing: ExitStack | None = None

    def _enter_module(self, module: Any, args: object) -> None:
        if module not in self._names:
            for name, part in module.named_modules(prefix=type(module).__name__):
                self._names.setdefault(part, name)
        self._open.append(self._names[module])

    def _leave_module(self, module: Any, args: object, result: object) -> None:
        self._open.pop()

    def _charger(self) -> Callable[[Any, int], None]:
        """It charges the modules that are running now, also when it is called in backward."""
        places = dict.fromkeys(["Global", *self._open])

        def charge(op: Any, count: int) -> None:
            for place in places if count and self._undoing else ():
                self.flop_counts[place][op] += count

        return charge

    def __enter__(self) -> FlopCounterMode:
        self.flop_counts.clear()
        self._undoing = stack = ExitStack()
        modules = rushlight.nn.modules.module
        stack.enter_context(modules.register_module_forward_pre_hook(self._enter_module))
        stack.enter_context(
            modules.register_module_forward_hook(self._leave_module, always_call=True)
        )
        stack.enter_context(_Counting(self))
        return self

    def __exit__(self, *exception: object) -> None:
        if self._undoing:
            self._undoing.close()
        self._undoing = None
        if self.display:
            print(self.get_table())

    def get_total_flops(self) -> int:
        """Of everything."""
        return sum(self.flop_counts["Global"].values())

    def get_flop_counts(self) -> dict[str, dict[Any, int]]:
        """By the name of a module, or "Global", and then by op."""
        return {name: dict(counts) for name, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """The counts of each module down to `depth`, and their shares of the total."""
        total, rows = self.get_total_flops() or 1, []
        for name in sorted(self.flop_counts, key=lambda name: (name != "Global", name)):
            if (level := name.count(".")) < (depth or self.depth):
                counts, indent = self.flop_counts[name], " " * level
                rows.append((indent + name, sum(counts.values())))
                rows += [(f"{indent} - {op}", count) for op, count in counts.items()]
        width = max(len(label) for label, _ in rows)
        lines = [f"{label:{width}}  {count:>18,}  {count / total:8.2%}" for label, count in rows]
        return "\n".join([f"{'Module':{width}}  {'FLOP':>18}  {'% Total':>8}", *lines])
