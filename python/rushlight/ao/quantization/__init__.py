"""Dynamic quantization: weights are rounded once, and each layer's input as it comes."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import rushlight
from rushlight import nn
from rushlight._core import _types
from rushlight._imports import _lazy
from rushlight.ao.nn import quantized
from rushlight.ao.nn.quantized import dynamic
from rushlight.ao.quantization.qconfig import (
    QConfig,
    default_dynamic_qconfig,
    float16_dynamic_qconfig,
    float_qparams_weight_only_qconfig,
    float_qparams_weight_only_qconfig_4bit,
    per_channel_dynamic_qconfig,
)

__all__ = [
    "QConfig",
    "default_dynamic_qconfig",
    "float16_dynamic_qconfig",
    "float_qparams_weight_only_qconfig",
    "float_qparams_weight_only_qconfig_4bit",
    "get_default_dynamic_quant_module_mappings",
    "per_channel_dynamic_qconfig",
    "quantize_dynamic",
]

_LAYERS: dict[type, Any] = {getattr(nn, name): getattr(dynamic, name) for name in dynamic.__all__}
_TABLES: dict[type, Any] = {
    nn.Embedding: quantized.Embedding,
    nn.EmbeddingBag: quantized.EmbeddingBag,
}
_BY_DTYPE = {
    rushlight.qint8: (default_dynamic_qconfig, _LAYERS),
    rushlight.float16: (float16_dynamic_qconfig, _LAYERS),
    rushlight.quint8: (float_qparams_weight_only_qconfig, _TABLES),
    rushlight.quint4x2: (float_qparams_weight_only_qconfig_4bit, _TABLES),
}


def get_default_dynamic_quant_module_mappings() -> dict[type, Any]:
    """The quantized layer for each type that has one."""
    return _LAYERS | _TABLES


def _quantized(module: nn.Module, qconfig: Any, kind: Any) -> nn.Module:
    stand_in = copy.copy(module)
    stand_in.qconfig = qconfig
    result: nn.Module = kind.from_float(stand_in).eval()
    for name, table in vars(module).items():
        if name.startswith(("_forward_hooks", "_forward_pre_hooks")):
            getattr(result, name).update(table)
    return result


def quantize_dynamic(
    model: nn.Module,
    qconfig_spec: Any = None,
    dtype: _types.dtype = rushlight.qint8,
    mapping: Mapping[type, Any] | None = None,
    inplace: bool = False,
) -> nn.Module:
    """The model in evaluation mode, with quantized layers in place of those that it holds.

    `qconfig_spec` is a set of types and names of modules, or a dict from those to a QConfig. By
    default it has every layer that suits `dtype`.
    """
    if not isinstance(qconfig_spec, Mapping):
        if dtype not in _BY_DTYPE:
            raise ValueError(f"quantize_dynamic: dtype must be one of {[*_BY_DTYPE]}, not {dtype}")
        qconfig, layers = _BY_DTYPE[dtype]
        qconfig_spec = dict.fromkeys(layers if qconfig_spec is None else qconfig_spec, qconfig)
    kinds = get_default_dynamic_quant_module_mappings() if mapping is None else mapping
    chosen: list[tuple[nn.Module, str, Any, Any]] = []

    def choose(module: nn.Module, path: str, inherited: Any) -> Any:
        qconfig = qconfig_spec.get(path, qconfig_spec.get(type(module), inherited))
        qconfig = getattr(module, "qconfig", qconfig)
        for name, child in module._modules.items():
            if child is not None:
                own = choose(child, f"{path}.{name}".lstrip("."), qconfig)
                if own is not None and type(child) in kinds:
                    chosen.append((module, name, own, kinds[type(child)]))
        return qconfig

    choose(model, "", None)
    # The new layers are made first, so a failure changes nothing and the old ones are not copied.
    made: dict[int, Any] = {}
    for parent, name, qconfig, kind in chosen:
        if id(old := parent._modules[name]) not in made:
            made[id(old)] = _quantized(old, qconfig, kind)
    if not inplace:
        return copy.deepcopy(model, made).eval()
    for parent, name, _, _ in chosen:
        parent._modules[name] = made.get(id(parent._modules[name]), parent._modules[name])
    return model.eval()


_lazy.complete(__name__)
