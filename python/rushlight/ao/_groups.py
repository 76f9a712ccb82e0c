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
from rushlight.ao._read_only import Snapshot, TensorLike, call_on_values, refusal
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module

GROUP_GRANULE = 32
_FORMAT = 1
_ELEMENTS_AT_ONCE = 1 << 16
_ROWS_SAMPLED = 512
# The code that a group's largest value would get before it is clamped. The best one is taken.
_PEAK_CODES = {8: (127.0,), 4: (8.0, 7.0, 7.5, 8.5, 9.0, 9.5)}


def _column_sizes(weight: Tensor) -> Tensor:
    """Dividing by these keeps a large column from costing the others of its group their digits."""
    sample = weight[:: -(-len(weight) // _ROWS_SAMPLED)].float().abs()
    # A quantile, since one large entry must not shrink the rest of its column.
    sizes = sample.kthvalue(max(len(sample) * 7 // 8, 1), 0).values
    typical = sizes.median().item()
    return sizes.clamp_(typical / 4) if typical > 0 else sizes.fill_(1)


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


def _on_a_copy(name: str) -> Callable[..., Any]:
    def convert(self: QuantizedWeight, *args: Any, **kwargs: Any) -> Any:
        """A converted weight that is still quantized. As with a tensor, this one stays as it is."""
        twin = copy.copy(self)
        vars(twin)["_buffers"] = dict(self._buffers)
        return getattr(Module, name)(twin, *args, **kwargs)

    return convert


class QuantizedWeight(TensorLike, Module):
    """What `quantize` puts in place of a layer's `weight`. Code can read it as it would a tensor.

    Products with it and look-ups in it use the codes. Other functions get `dequantize()`.
    """

    __module__ = "rushlight"
    # The scales are kept as the bits of floats, which casting the model leaves alone.
    codes: Tensor
    scales: Tensor
    input_scales: Tensor
    like: Tensor  # one zero, which follows the model's dtype

    def __init__(self, weight: Tensor, bits: int, group_size: int) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        group_size = min(group_size, inputs + -inputs % GROUP_GRANULE)
        self._layout = outputs, inputs, bits, group_size
        self._is_transposed = False
        self._was_trainable = weight.requires_grad
        groups, panels = -(-inputs // group_size), -(-outputs // _panels.PANEL)
        for name, shape, dtype in (
            ("codes", (panels, groups * group_size * bits // 32, _panels.PANEL), rushlight.int32),
            ("scales", (panels, groups, _panels.PANEL), rushlight.int16),
            ("input_scales", (inputs,), rushlight.int32),
        ):
            self.register_buffer(name, weight.new_empty(shape, dtype=dtype))
        self.register_buffer("like", weight.new_zeros(1))
        if not weight.is_meta:
            self._fill(weight.detach())
        self.eval()

    def _fill(self, weight: Tensor) -> None:
        _, inputs, bits, group_size = self._layout
        step = max(_ELEMENTS_AT_ONCE // (inputs * _panels.PANEL), 1)
        sizes = self.input_scales.view(rushlight.float32).copy_(_column_sizes(weight))
        parts = weight.split(step * _panels.PANEL), self.codes.split(step), self.scales.split(step)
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
        return self.like.dtype

    @property
    def device(self) -> _types.device:
        """Where the codes are."""
        return self.like.device

    @property
    def nbytes(self) -> int:
        """What it takes as it is stored."""
        return sum(part.nbytes for part in self.buffers())

    def t(self) -> QuantizedWeight:
        """The transpose, which shares the codes."""
        turned = copy.copy(self)
        turned._is_transposed = not self._is_transposed
        return turned

    @property
    def T(self) -> QuantizedWeight:
        """The transpose."""
        return self.t()

    mT = T
    to, cpu, cuda = _on_a_copy("to"), _on_a_copy("cpu"), _on_a_copy("cuda")
    half, bfloat16, type = _on_a_copy("half"), _on_a_copy("bfloat16"), _on_a_copy("type")
    float, double = _on_a_copy("float"), _on_a_copy("double")

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        def keeping_codes(part: Tensor) -> Tensor:
            result = fn(part)
            is_cast = result.dtype is not part.dtype and part is not self.like
            return part.to(result.device) if is_cast else result

        return super()._apply(keeping_codes, recurse)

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
        if not input.is_cpu:
            return F.linear(input, (self.t() if self._is_transposed else self).dequantize(), bias)
        held = self._buffers
        return _C._grouped_linear(
            input, held["codes"], held["scales"], held["input_scales"], bias, self._layout
        )

    def _refuse_training(self) -> None:
        if self._was_trainable and _C.is_grad_enabled():
            raise RuntimeError(
                "a quantized weight cannot be trained. Train the model before `quantize`. To run"
                " the quantized part, call eval() on it, use no_grad(), or freeze it beforehand"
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
        return call_on_values(func, args, kwargs or {}) if result is None else result

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_" or name in self._buffers or not hasattr(Tensor, name):
            return super().__getattr__(name)
        if name in ("is_cpu", "is_cuda", "is_meta", "is_floating_point"):
            return getattr(self.like, name)
        return self._tensor_attribute(name)

    def __getitem__(self, index: Any) -> Any:
        is_list = isinstance(index, Tensor) and index.dtype is rushlight.int64
        if self._is_transposed or not (is_list or isinstance(index, (int, slice))):
            return call_on_values(Tensor.__getitem__, (self, index), {})
        rows = self._rows(rushlight.arange(self._layout[0], device=self.device)[index])
        return rows if is_list else rows.as_subclass(Snapshot)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        # It has the float weight's key, so that no loader can pass over it and keep random values.
        destination[prefix[:-1]] = rushlight.tensor([_FORMAT, *self._layout], device="cpu")
        super()._save_to_state_dict(destination, prefix, keep_vars)

    @staticmethod
    def _check_saved_form(layer: Module, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """A layer's hook before loading, which takes the entry that describes its weight."""
        for name, weight in layer._modules.items():
            if not isinstance(weight, QuantizedWeight) or prefix + name not in state:
                continue
            saved, own = state.pop(prefix + name), [_FORMAT, *weight._layout]
            if saved.ndim != 1:
                raise RuntimeError(f"{prefix}{name} was saved as floats: load it before `quantize`")
            if saved.tolist() != own:
                raise RuntimeError(
                    f"{prefix}{name}: the saved version, outputs, inputs, bits and group size are"
                    f" {saved.tolist()}, and the model's {own}. Quantize it as the saved one was."
                )

    def extra_repr(self) -> str:
        return "{}, {}, bits={}, group_size={}".format(*self.shape, *self._layout[2:])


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
        raise refusal("max_norm")
    suits = isinstance(weight, QuantizedWeight) and not weight._is_transposed
    return weight._look_up(input) if suits else None


_SHORTCUTS: dict[Any, Callable[..., Tensor | None]] = {
    F.linear: _linear,
    F.embedding: _embedding,
    _C.addmm: _addmm,
    **dict.fromkeys((_C.matmul, Tensor.matmul, Tensor.__matmul__), _matmul),
}
