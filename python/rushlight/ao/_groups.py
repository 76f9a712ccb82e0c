"""A weight that is rounded to a few bits, with a scale for each group of its inputs."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import _C
from rushlight._core import _types
from rushlight._core._tensor import Tensor
from rushlight.ao import _panels
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module

_FORMAT = 1
_ELEMENTS_AT_ONCE = 1 << 16
# The code that a group's largest value would get before it is clamped. The best one is taken.
_PEAK_CODES = {8: (127.0,), 4: (8.0, 7.0, 7.5, 8.5, 9.0, 9.5)}


def _rounded(groups: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """The codes and the bfloat16 scale that lose least of each group, along the last dimension."""
    least, most = groups.aminmax(dim=-1, keepdim=True)
    peak, limit = most.where(most > -least, least), 2 ** (bits - 1)

    def codes_at(scales: Tensor) -> Tensor:
        return (groups / scales.where(scales != 0, 1)).round_().clamp_(-limit, limit - 1)

    # There is one more negative code than there are positive ones, and the peak gets it.
    tried = [(peak / -code).bfloat16().float() for code in _PEAK_CODES[bits]]
    best = tried[0]
    if len(tried) > 1:
        losses = [(codes_at(scales) * scales - groups).norm(dim=-1) for scales in tried]
        best = rushlight.cat(tried, -1).gather(-1, rushlight.stack(losses).argmin(0).unsqueeze(-1))
    return codes_at(best).to(rushlight.int8), best.squeeze(-1).bfloat16()


def _operators(name: str) -> list[Callable[..., Tensor]]:
    """An operator and its reflection, on the dequantized weight."""

    def method(special: str) -> Callable[..., Tensor]:
        return lambda self, other: getattr(self.dequantize(), special)(_dequantized(other))

    return [method(f"__{name}__"), method(f"__r{name}__")]


class QuantizedWeight(Module):
    """What `quantize` puts in place of a layer's `weight`. Code can read it as it would a tensor.

    Products with it and look-ups in it use the codes. Other functions get `dequantize()`.
    """

    __module__ = "rushlight"
    codes: Tensor
    scales: Tensor
    input_scales: Tensor
    _like: Tensor

    def __init__(self, weight: Tensor, bits: int, group_size: int) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        self._layout = outputs, inputs, bits, group_size
        self._is_transposed = False
        self._was_trainable = weight.requires_grad
        groups, panels = -(-inputs // group_size), -(-outputs // _panels.PANEL)
        words = groups * group_size * bits // 32
        # Scales are kept as the bits of floats, which casting the model leaves alone.
        for name, length, dtype in (
            ("codes", words, rushlight.int32),
            ("scales", groups, rushlight.int16),
        ):
            self.register_buffer(
                name, weight.new_empty((panels, length, _panels.PANEL), dtype=dtype)
            )
        self.register_buffer("input_scales", weight.new_empty(inputs, dtype=rushlight.int32))
        self.register_buffer("format", rushlight.tensor([_FORMAT, *self._layout], device="cpu"))
        # It has no elements, and follows the model's `to`.
        self.register_buffer("_like", weight.new_empty(0), persistent=False)
        if not weight.is_meta:
            self._fill(weight.detach())
        self.eval()

    def _fill(self, weight: Tensor) -> None:
        _, inputs, bits, group_size = self._layout
        step = max(_ELEMENTS_AT_ONCE // (inputs * _panels.PANEL), 1)
        blocks = weight.split(step * _panels.PANEL)
        # Evening out the inputs' sizes keeps one large column from costing its group's digits.
        squares = rushlight.zeros(inputs, dtype=rushlight.float64, device="cpu")
        for rows in blocks:
            squares += rows.cpu().double().square().sum(0)
        sizes = self.input_scales.view(rushlight.float32).copy_((squares / len(weight)).sqrt())
        sizes = sizes.where(sizes != 0, 1)
        parts = blocks, self.codes.split(step), self.scales.split(step)
        for rows, own_codes, own_scales in zip(*parts, strict=True):
            padded = F.pad(rows.float() / sizes, (0, -inputs % group_size))
            codes, scales = _rounded(padded.unflatten(1, (-1, group_size)), bits)
            own_codes.copy_(_panels.in_panels(_panels.as_words(codes.flatten(1), bits)))
            own_scales.copy_(_panels.in_panels(scales.view(rushlight.int16)))

    @property
    def shape(self) -> _C.Size:
        """That of the weight that it stands for."""
        return _C.Size(self._layout[1::-1] if self._is_transposed else self._layout[:2])

    @property
    def dtype(self) -> _types.dtype:
        """That of the numbers that it stands for."""
        return self._like.dtype

    @property
    def device(self) -> _types.device:
        """Where the codes are."""
        return self.codes.device

    def size(self, dim: int | None = None) -> Any:
        """The shape, or one entry of it."""
        return self.shape if dim is None else self.shape[dim]

    def detach(self) -> QuantizedWeight:
        """Itself, since it has no gradient."""
        return self

    def t(self) -> QuantizedWeight:
        """The transpose, which shares the codes."""
        turned = copy.copy(self)
        turned._is_transposed = not self._is_transposed
        return turned

    @property
    def T(self) -> QuantizedWeight:
        """The transpose."""
        return self.t()

    @property
    def data(self) -> QuantizedWeight:
        """Itself."""
        return self

    mT = T
    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("truediv")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    ndim, requires_grad, grad = 2, False, None

    def dequantize(self) -> Tensor:
        """The numbers that it stands for, as a new tensor."""
        rows = self._rows(rushlight.arange(self._layout[0], device=self.device))
        return rows.T if self._is_transposed else rows

    def _rows(self, outputs: Tensor) -> Tensor:
        _, inputs, bits, group_size = self._layout
        codes = _panels.from_words(_panels.rows_of(self.codes, outputs), bits)
        scales = _panels.rows_of(self.scales, outputs).view(rushlight.bfloat16).float()
        values = codes.unflatten(-1, (-1, group_size)) * scales.unsqueeze(-1)
        sizes = self.input_scales.view(rushlight.float32)
        return (values.flatten(-2)[..., :inputs] * sizes).to(self.dtype).contiguous()

    def _multiply(self, input: Tensor, bias: Tensor | None) -> Tensor:
        """The layer's own product, whichever way round its weight is seen."""
        if self.training:
            self._refuse_training()
        if input.is_cpu:
            held = self._buffers
            return _C._grouped_linear(
                input, held["codes"], held["scales"], held["input_scales"], bias, self._layout
            )
        return F.linear(input, (self.t() if self._is_transposed else self).dequantize(), bias)

    def _refuse_training(self) -> None:
        if self._was_trainable and _C.is_grad_enabled():
            raise RuntimeError(
                "a quantized weight cannot be trained. Train the model before `quantize`; to run"
                " it, call eval() or use no_grad()"
            )

    def _look_up(self, indices: Tensor) -> Tensor:
        if self.training:
            self._refuse_training()
        # A look-up in any table of as many rows has the usual checks of indices.
        F.embedding(indices, self.codes.view(-1, 1)[: self._layout[0]])
        return self._rows(indices.long())

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        shortcut = _SHORTCUTS.get(func)
        result = shortcut(*args, **kwargs or {}) if shortcut else None
        if result is not None:
            return result
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(kwargs.get("out"), cls) or (_writes(name) and isinstance(target, cls)):
            raise _read_only(name)
        return func(*_dequantized(args), **{k: _dequantized(v) for k, v in kwargs.items()})

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_" or name in self._buffers or not hasattr(Tensor, name):
            return super().__getattr__(name)
        if _writes(name):
            raise _read_only(name)
        return getattr(self.dequantize(), name)

    def __getitem__(self, index: Any) -> Tensor:
        if self._is_transposed or isinstance(index, tuple) or index is None:
            return self.dequantize()[index]
        return self._rows(rushlight.arange(self._layout[0], device=self.device)[index])

    def __neg__(self) -> Tensor:
        return -self.dequantize()

    def __setitem__(self, index: Any, value: Any) -> None:
        raise _read_only("an assignment")

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        saved, own = state_dict.get(f"{prefix}format"), [_FORMAT, *self._layout]
        if isinstance(saved, Tensor) and saved.tolist() != own:
            rest[-1].append(
                f"{prefix}format: the saved version, outputs, inputs, bits and group size are"
                f" {saved.tolist()}, and the model's {own}. Quantize it as the saved one was."
            )
        else:
            super()._load_from_state_dict(state_dict, prefix, *rest)
            self._like = self.codes.new_empty(0, dtype=self.dtype)  # `assign` may change the device

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[f"{prefix}format"] = rushlight.tensor([_FORMAT, *self._layout], device="cpu")

    def extra_repr(self) -> str:
        return "{}, {}, bits={}, group_size={}".format(*self.shape, *self._layout[2:])


def _writes(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")


def _read_only(name: str) -> RuntimeError:
    return RuntimeError(f"{name} cannot change a quantized weight; do it before `quantize`")


def _dequantized(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_dequantized, value))
    return value.dequantize() if isinstance(value, QuantizedWeight) else value


# Each of these returns None if the call is not one that the codes serve.


def _linear(input: Any, weight: Any, bias: Any = None) -> Tensor | None:
    suits = type(weight) is QuantizedWeight and type(input) is not QuantizedWeight
    return weight._multiply(input, bias) if suits and not weight._is_transposed else None


def _matmul(input: Any, other: Any, **more: Any) -> Tensor | None:
    suits = isinstance(other, QuantizedWeight) and isinstance(input, Tensor) and not more
    return other._multiply(input, None) if suits and other._is_transposed else None


def _addmm(input: Any, mat1: Any, mat2: Any, **more: Any) -> Tensor | None:
    suits = isinstance(mat2, QuantizedWeight) and isinstance(mat1, Tensor) and not more
    is_bias = suits and isinstance(input, Tensor) and input.shape == mat2.shape[1:]
    return mat2._multiply(mat1, input) if is_bias and mat2._is_transposed else None


def _embedding(
    input: Any, weight: Any, padding_idx: Any = None, max_norm: Any = None, *_: Any, **__: Any
) -> Tensor | None:
    if max_norm is not None:
        raise _read_only("max_norm")
    suits = isinstance(weight, QuantizedWeight) and not weight._is_transposed
    return weight._look_up(input) if suits else None


_SHORTCUTS: dict[Any, Callable[..., Tensor | None]] = {
    F.linear: _linear,
    F.embedding: _embedding,
    _C.addmm: _addmm,
    **dict.fromkeys((_C.matmul, Tensor.matmul, Tensor.__matmul__), _matmul),
}
