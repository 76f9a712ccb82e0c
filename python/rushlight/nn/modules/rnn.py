"""Recurrent layers, and the cells that take one step of them."""

from __future__ import annotations

import warnings
from typing import Any

import rushlight
from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight.nn.modules._layer import (
    Sizes,
    changed_settings,
    new_parameter,
    reset_uniform,
)
from rushlight.nn.modules.module import Module
from rushlight.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_GATE_COUNTS = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}
_LAYERS: dict[str, Any] = {mode: getattr(_C, mode.lower()) for mode in _GATE_COUNTS}
_CELLS: dict[str, Any] = {mode: getattr(_C, f"{mode.lower()}_cell") for mode in _GATE_COUNTS}

State = tuple[Tensor, ...]


def _elman_mode(nonlinearity: str, error: type[Exception]) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise error(f"Unknown nonlinearity {nonlinearity!r}; use 'tanh' or 'relu'")
    return f"RNN_{nonlinearity.upper()}"


def _check_features(module: Module, input: Tensor, ranks: tuple[int, int]) -> None:
    name = type(module).__name__
    if input.ndim not in ranks:
        raise ValueError(
            f"{name}: Expected input to be {ranks[0]}D or {ranks[1]}D, not {input.ndim}D"
        )
    if input.shape[-1] != module.input_size:
        raise RuntimeError(
            f"{name}: input.size(-1) must be equal to input_size, {module.input_size}, but it is"
            f" {input.shape[-1]}"
        )


def _read_state(hx: Any, shapes: list[tuple[int, ...]], input: Tensor, is_batch: bool) -> State:
    """The caller's state, or zeros, in `shapes`. Their next to last dimension is the batch."""
    if hx is None:
        return tuple(input.new_zeros(shape) for shape in shapes)
    state = (hx,) if len(shapes) == 1 else tuple(hx)
    wanted = [shape if is_batch else (*shape[:-2], shape[-1]) for shape in shapes]
    found = [tuple(x.shape) if isinstance(x, Tensor) else type(x).__name__ for x in state]
    if found != wanted:
        raise RuntimeError(f"Expected hidden size {wanted}, got {found}")
    return state if is_batch else tuple(x.unsqueeze(-2) for x in state)


def _present_state(state: State, is_batch: bool) -> Any:
    state = state if is_batch else tuple(x.squeeze(-2) for x in state)
    return state[0] if len(state) == 1 else state


class RNNBase(Module):
    """Stacked recurrent layers. A call returns the last layer's outputs, and the final state."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.mode = mode
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.bias = bias
        self.batch_first = batch_first
        self.dropout = float(dropout)
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        self._check_settings()
        gates, width = _GATE_COUNTS[mode] * hidden_size, proj_size or hidden_size
        suffixes = ("", "_reverse") if bidirectional else ("",)
        self._all_weights: list[list[str]] = []
        for layer in range(num_layers):
            inputs = width * len(suffixes) if layer else input_size
            shapes: dict[str, Sizes] = {"weight_ih": (gates, inputs), "weight_hh": (gates, width)}
            if bias:
                shapes.update(bias_ih=gates, bias_hh=gates)
            if proj_size:
                shapes.update(weight_hr=(proj_size, hidden_size))
            for suffix in suffixes:
                names = [f"{kind}_l{layer}{suffix}" for kind in shapes]
                self._all_weights.append(names)
                for name, shape in zip(names, shapes.values(), strict=True):
                    self.register_parameter(name, new_parameter(shape, device, dtype))
        self.reset_parameters()

    def _check_settings(self) -> None:
        if self.mode not in _GATE_COUNTS:
            raise ValueError(f"Unrecognized RNN mode: {self.mode!r}")
        for name in ("input_size", "hidden_size", "num_layers"):
            if getattr(self, name) <= 0:
                raise ValueError(f"{name} must be greater than zero, not {getattr(self, name)}")
        if not 0 <= self.dropout <= 1:
            raise ValueError(f"dropout should be a number in range [0, 1], not {self.dropout}")
        if self.proj_size and self.mode != "LSTM":
            raise ValueError(f"{type(self).__name__}: only LSTM takes a proj_size")
        if not 0 <= self.proj_size < self.hidden_size:
            raise ValueError(f"proj_size must be from 0 to below hidden_size, not {self.proj_size}")
        if self.dropout and self.num_layers == 1:
            warnings.warn("dropout acts between layers, so it needs num_layers > 1", stacklevel=4)

    def reset_parameters(self) -> None:
        """Draws new weights and biases, uniformly within 1 / sqrt(hidden_size) of zero."""
        reset_uniform(self.parameters(), self.hidden_size)

    def __getstate__(self) -> dict[str, Any]:
        """With the lists that PyTorch expects of a layer that it loads."""
        names = [name for group in self._all_weights for name in group]
        weights = [self._parameters.get(name) for name in names]
        return super().__getstate__() | {"_flat_weights_names": names, "_flat_weights": weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        derived = ("_flat_weights", "_flat_weight_refs")  # which would hold replaced weights
        super().__setstate__({k: v for k, v in state.items() if k not in derived})

    def flatten_parameters(self) -> None:
        """Changes nothing: the weights need not be adjacent in memory."""

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def _run(self, data: Tensor, batch_sizes: Tensor | None, state: State) -> tuple[Tensor, State]:
        weights = [getattr(self, name) for names in self._all_weights for name in names]
        if data.dtype != weights[0].dtype and not rushlight.is_autocast_enabled(data.device.type):
            raise ValueError(
                f"RNN input dtype ({data.dtype}) does not match weight dtype"
                f" ({weights[0].dtype}); convert one of them with to()"
            )
        hx = state if self.mode == "LSTM" else state[0]
        layers = bool(self.bias), self.num_layers, self.dropout, self.training
        settings = (hx, weights, *layers, bool(self.bidirectional))
        if batch_sizes is None:
            results = _LAYERS[self.mode](data, *settings, False)
        else:
            results = _LAYERS[self.mode](data, batch_sizes, *settings)
        return results[0], results[1:]

    def _state_shapes(self, batch: int) -> list[tuple[int, ...]]:
        widths = [self.proj_size or self.hidden_size] + [self.hidden_size] * (self.mode == "LSTM")
        return [(len(self._all_weights), batch, width) for width in widths]

    def _forward_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, Any]:
        data, batch_sizes, order, inverse = input
        _check_features(self, data, (2, 2))
        state = _read_state(hx, self._state_shapes(int(batch_sizes[0])), data, True)
        if order is not None:
            state = tuple(x.index_select(1, order) for x in state)
        data, state = self._run(data, batch_sizes, state)
        if inverse is not None:
            state = tuple(x.index_select(1, inverse) for x in state)
        return input._replace(data=data), _present_state(state, True)

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            return self._forward_packed(input, hx)
        _check_features(self, input, (2, 3))
        is_batch = input.ndim == 3
        if not is_batch:
            input = input.unsqueeze(1)
        elif self.batch_first:
            input = input.transpose(0, 1)
        state = _read_state(hx, self._state_shapes(input.shape[1]), input, is_batch)
        output, state = self._run(input, None, state)
        if not is_batch:
            output = output.squeeze(1)
        elif self.batch_first:
            output = output.transpose(0, 1)
        return output, _present_state(state, is_batch)

    def extra_repr(self) -> str:
        changed = changed_settings(
            self,
            proj_size=0,
            num_layers=1,
            bias=True,
            batch_first=False,
            dropout=0,
            bidirectional=False,
        )
        return ", ".join([f"{self.input_size}, {self.hidden_size}", *changed])


class RNN(RNNBase):
    """An Elman network. `nonlinearity` comes fourth; the other arguments are those of RNNBase."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.nonlinearity = args[3] if len(args) > 3 else kwargs.pop("nonlinearity", "tanh")
        super().__init__(_elman_mode(self.nonlinearity, ValueError), *args[:3], *args[4:], **kwargs)


class LSTM(RNNBase):
    """Long short-term memory, whose state is a pair (h, c). The arguments are those of RNNBase."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase):
    """Gated recurrent units. The arguments are those of RNNBase."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class RNNCellBase(Module):
    """One time step of one layer: a call maps an input and a state to the next state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias
        gates = num_chunks * hidden_size
        self.weight_ih = new_parameter((gates, input_size), device, dtype)
        self.weight_hh = new_parameter((gates, hidden_size), device, dtype)
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, new_parameter(gates, device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws new weights and biases, uniformly within 1 / sqrt(hidden_size) of zero."""
        reset_uniform(self.parameters(), self.hidden_size)

    def _step(self, mode: str, input: Tensor, hx: Any) -> Any:
        _check_features(self, input, (1, 2))
        is_batch = input.ndim == 2
        input = input if is_batch else input.unsqueeze(0)
        shape: tuple[int, ...] = (input.shape[0], self.hidden_size)
        for part in hx if isinstance(hx, (tuple, list)) else (hx,):
            if isinstance(part, Tensor) and part.ndim not in (1, 2):
                raise ValueError(
                    f"{type(self).__name__}: Expected hidden to be 1D or 2D, not {part.ndim}D"
                )
        state = _read_state(hx, [shape] * (2 if mode == "LSTM" else 1), input, is_batch)
        weights = self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh
        if mode == "LSTM":
            return _present_state(_CELLS[mode](input, state, *weights), is_batch)
        return _present_state((_CELLS[mode](input, state[0], *weights),), is_batch)

    def extra_repr(self) -> str:
        changed = changed_settings(self, bias=True)
        if hasattr(self, "nonlinearity"):
            changed += changed_settings(self, nonlinearity="tanh")
        return ", ".join([f"{self.input_size}, {self.hidden_size}", *changed])


class RNNCell(RNNCellBase):
    """One step of an RNN."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Any:
        return self._step(_elman_mode(self.nonlinearity, RuntimeError), input, hx)


class LSTMCell(RNNCellBase):
    """One step of an LSTM."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> Any:
        return self._step("LSTM", input, hx)


class GRUCell(RNNCellBase):
    """One step of a GRU."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Any:
        return self._step("GRU", input, hx)
