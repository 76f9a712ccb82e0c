"""Dynamically quantized recurrent layers, and their cells."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import rushlight
from rushlight._core._script_object import ScriptObject
from rushlight._core._tensor import Tensor
from rushlight.ao._rounding import rounding_of
from rushlight.ao.nn.quantized._packing import CLASSES, Holder, PackedLinear, state_of
from rushlight.nn import functional as F
from rushlight.nn.modules import rnn
from rushlight.nn.modules.container import ModuleList
from rushlight.nn.modules.module import Module

_DTYPES = rushlight.qint8, rushlight.float16
_SIDES = "ih", "hh"


def _lstm(given: Tensor, own: Tensor, state: rnn.State) -> rnn.State:
    gates = own.add_(given)
    write, keep, _, show = gates.sigmoid().chunk(4, -1)
    memory = (keep * state[1]).add_(write * gates.chunk(4, -1)[2].tanh())
    return show * memory.tanh(), memory


def _gru(given: Tensor, own: Tensor, state: rnn.State) -> rnn.State:
    reset, keep, _ = (given + own).sigmoid().chunk(3, -1)
    new = (given.chunk(3, -1)[2] + reset * own.chunk(3, -1)[2]).tanh()
    return ((state[0] - new) * keep + new,)


# From the products of the input and of the state, and the state, to the next state.
_STEPS: dict[str, Callable[[Tensor, Tensor, rnn.State], rnn.State]] = {
    "LSTM": _lstm,
    "GRU": _gru,
    "RNN_TANH": lambda given, own, _: ((given + own).tanh(),),
    "RNN_RELU": lambda given, own, _: ((given + own).relu(),),
}


class _Direction(NamedTuple):
    """The weights of one direction of one layer."""

    ih: PackedLinear
    hh: PackedLinear

    @property
    def shape(self) -> tuple[Any, Any]:
        return self.ih.shape, self.hh.shape

    def saved(self) -> ScriptObject:
        is_half = self.ih.dtype is rushlight.float16
        form: tuple[Any, ...] = (
            ("quantized_fp16", [], [], [])
            if is_half
            else ("quantized_dynamic", [self.ih.bias, self.hh.bias], [], [1])
        )
        return ScriptObject(f"{CLASSES}rnn.CellParamsBase", (*form, [x.saved() for x in self]))

    @classmethod
    def restored(cls, saved: Any) -> _Direction:
        return cls(*map(PackedLinear.restored, state_of(saved, "rnn.CellParamsBase")[4]))

    def sweep(
        self, mode: str, data: Tensor, sizes: list[int], state: rnn.State, is_reversed: bool
    ) -> tuple[Tensor, rnn.State]:
        """`data` has the rows of each step in turn. A step may leave out the last sequences."""
        order, outputs = slice(None, None, -1 if is_reversed else 1), []
        for given in self.ih(data).split(sizes)[order]:
            count = len(given)
            active = state if count == len(state[0]) else tuple(x[:count] for x in state)
            moved = _STEPS[mode](given, self.hh(active[0]), active)
            outputs.append(moved[0])
            if active is not state:
                moved = tuple(
                    rushlight.cat([x, old[count:]]) for x, old in zip(moved, state, strict=True)
                )
            state = moved
        return rushlight.cat(outputs[order]), state


def _packed_from(mod: Any, suffix: str) -> _Direction:
    rounding = rounding_of(mod, *_DTYPES)
    weights = [getattr(mod, f"weight_{side}{suffix}") for side in _SIDES]
    biases = [
        getattr(mod, f"bias_{side}{suffix}") if mod.bias else weights[0].new_zeros(len(weights[0]))
        for side in _SIDES
    ]
    return _Direction(*(PackedLinear(rounding(w), b) for w, b in zip(weights, biases, strict=True)))


class PackedParameter(Holder):
    """Holds one direction of one layer, under PyTorch's key."""

    _packed: ClassVar[dict[str, Any]] = {"param": _Direction}

    def __init__(self, param: _Direction) -> None:
        super().__init__()
        self.param = param


class _Named(Module):
    """Reads and replaces packed weights by the names of the float layer's parameters."""

    _directions: Callable[[], Iterator[tuple[str, _Direction]]]  # each with its names' suffix
    _set_directions: Callable[[list[_Direction]], None]

    def _named(self) -> Iterator[tuple[str, PackedLinear]]:
        for suffix, direction in self._directions():
            yield from zip((side + suffix for side in _SIDES), direction, strict=True)

    def get_weight(self) -> dict[str, Tensor]:
        """Copies of the quantized weights."""
        return {f"weight_{name}": packed.weight() for name, packed in self._named()}

    def get_bias(self) -> dict[str, Tensor | None]:
        """The biases, in float32."""
        return {f"bias_{name}": packed.bias for name, packed in self._named()}

    def _replace(self, given: dict[str, Any]) -> None:
        packed = [PackedLinear(given[f"weight_{n}"], given[f"bias_{n}"]) for n, _ in self._named()]
        self._set_directions([_Direction(*packed[i : i + 2]) for i in range(0, len(packed), 2)])

    def _get_name(self) -> str:
        return f"DynamicQuantized{type(self).__name__}"

    def _describe_children(self) -> list[tuple[str, str]]:
        return []


class _Layers(_Named, rnn.RNNBase):
    _version = 2
    proj_size = 0

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        dtype: Any = rushlight.qint8,
    ) -> None:
        settings = input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(type(self).__name__, *settings, device="meta")
        shapes = [[x.shape for x in weights[:2]] for weights in self.all_weights]
        self._parameters.clear()
        del self._all_weights
        self._set_directions(
            [
                _Direction(*(PackedLinear.of_zeros(m, n, True, dtype) for m, n in pair))
                for pair in shapes
            ]
        )

    @classmethod
    def from_float(cls, mod: Any, use_precomputed_fake_quant: bool = False) -> _Layers:
        """From a layer that has a `qconfig`."""
        if mod.proj_size:
            raise NotImplementedError("an LSTM with a proj_size cannot be quantized")
        settings = mod.num_layers, mod.bias, mod.batch_first, mod.dropout, mod.bidirectional
        layers = cls(mod.input_size, mod.hidden_size, *settings)
        layers._set_directions([_packed_from(mod, suffix) for suffix, _ in layers._directions()])
        return layers

    def set_weight_bias(self, weight_bias_dict: dict[str, Any]) -> None:
        """Takes all that `get_weight` and `get_bias` give, in one dict."""
        self._replace(weight_bias_dict)

    def _set_directions(self, directions: list[_Direction]) -> None:
        self._all_weight_values = ModuleList(map(PackedParameter, directions))
        self.dtype = directions[0].ih.dtype

    def _directions(self) -> Iterator[tuple[str, _Direction]]:
        for index, holder in enumerate(self._all_weight_values):
            layer, is_reversed = divmod(index, 1 + self.bidirectional)
            yield f"_l{layer}{'_reverse' * is_reversed}", holder.param

    def _state_shapes(self, batch: int) -> list[tuple[int, ...]]:
        return [(len(self._all_weight_values), batch, self.hidden_size)] * (
            1 + (self.mode == "LSTM")
        )

    def _run(
        self, data: Tensor, batch_sizes: Tensor | None, state: rnn.State
    ) -> tuple[Tensor, rnn.State]:
        sizes = [data.shape[1]] * len(data) if batch_sizes is None else batch_sizes.tolist()
        rows, finals, ways = data.flatten(0, -2), [], 1 + self.bidirectional
        for first in range(0, len(self._all_weight_values), ways):
            rows, outputs = F.dropout(rows, self.dropout, self.training and first > 0), []
            for index in range(first, first + ways):
                start = tuple(x[index] for x in state)
                output, final = self._all_weight_values[index].param.sweep(
                    self.mode, rows, sizes, start, index > first
                )
                outputs.append(output)
                finals.append(final)
            rows = rushlight.cat(outputs, 1)
        return rows.unflatten(0, data.shape[:-1]), tuple(
            map(rushlight.stack, zip(*finals, strict=True))
        )

    __getstate__ = Module.__getstate__


class LSTM(_Layers):
    """An nn.LSTM with quantized weights."""


class GRU(_Layers):
    """An nn.GRU with quantized weights."""


class _Cell(_Named, Holder):
    _packed: ClassVar[dict[str, Any]] = {f"_packed_weight_{side}": PackedLinear for side in _SIDES}
    _mode: str

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, dtype: Any = rushlight.qint8
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        gates = rnn._GATE_COUNTS[self._mode] * hidden_size
        sides = (
            PackedLinear.of_zeros(gates, size, True, dtype) for size in (input_size, hidden_size)
        )
        self._set_directions([_Direction(*sides)])

    @classmethod
    def from_float(cls, mod: Any, use_precomputed_fake_quant: bool = False) -> _Cell:
        """From a cell that has a `qconfig`."""
        cell = cls(mod.input_size, mod.hidden_size, mod.bias)
        cell._set_directions([_packed_from(mod, "")])
        if hasattr(mod, "nonlinearity"):
            cell.nonlinearity = mod.nonlinearity
        return cell

    def set_weight_bias(self, weight_bias_dict: dict[str, Any]) -> None:
        """Takes what `get_weight` and `get_bias` give, under the keys "weight" and "bias"."""
        self._replace(weight_bias_dict["weight"] | weight_bias_dict["bias"])

    def _set_directions(self, directions: list[_Direction]) -> None:
        self._packed_weight_ih, self._packed_weight_hh = directions[0]
        self.weight_dtype = directions[0].ih.dtype

    def _directions(self) -> Iterator[tuple[str, _Direction]]:
        yield "", _Direction(self._packed_weight_ih, self._packed_weight_hh)

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        rnn._check_features(self, input, (1, 2))
        is_batch, mode = input.ndim == 2, self._mode
        rows = input if is_batch else input[None]
        shapes: list[tuple[int, ...]] = [(len(rows), self.hidden_size)] * (1 + (mode == "LSTM"))
        state = rnn._read_state(hx, shapes, input, is_batch)
        state = _STEPS[mode](self._packed_weight_ih(rows), self._packed_weight_hh(state[0]), state)
        return rnn._present_state(state, is_batch)

    def __getstate__(self) -> dict[str, Any]:
        """With the biases where PyTorch expects them."""
        return super().__getstate__() | self.get_bias()

    extra_repr = rnn.RNNCellBase.extra_repr


class LSTMCell(_Cell):
    """An nn.LSTMCell with quantized weights."""

    _mode = "LSTM"


class GRUCell(_Cell):
    """An nn.GRUCell with quantized weights."""

    _mode = "GRU"


class RNNCell(_Cell):
    """An nn.RNNCell with quantized weights."""

    nonlinearity = "tanh"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        dtype: Any = rushlight.qint8,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, dtype)
        self.nonlinearity = nonlinearity

    @property
    def _mode(self) -> str:  # type: ignore[override]
        return rnn._elman_mode(self.nonlinearity, RuntimeError)
