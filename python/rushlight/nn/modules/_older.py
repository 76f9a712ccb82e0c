"""Whole models that were saved before their layers gained some attribute."""

from __future__ import annotations

from collections import OrderedDict
from typing import TYPE_CHECKING, Any

from rushlight.nn import functional as F
from rushlight.nn.modules._registration import HOOK_TABLES, _WrappedHook

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

# By class, the values with which such a layer goes on computing what it did.
_ADDED: dict[str, dict[str, Any]] = {
    "_AvgPoolNd": {"ceil_mode": False, "count_include_pad": True, "divisor_override": None},
    "_ConvNd": {"padding_mode": "zeros"},
    "_NormBase": {"track_running_stats": True},
    "_TransformerLayer": {"activation": F.relu, "norm_first": False},
    "_ZeroPad": {"value": 0.0},
    "CrossEntropyLoss": {"label_smoothing": 0.0},
    "EmbeddingBag": {"include_last_offset": False, "padding_idx": None},
    "GELU": {"approximate": "none"},
    "Hardsigmoid": {"inplace": False},
    "Hardswish": {"inplace": False},
    "KLDivLoss": {"log_target": False},
    "LogSoftmax": {"dim": None},
    "Module": {"_is_full_backward_hook": None},
    "MultiheadAttention": {"_qkv_same_embed_dim": True, "batch_first": False},
    "PairwiseDistance": {"keepdim": False},
    "ReLU6": {"min_val": 0.0, "max_val": 6.0},
    "RNNBase": {"proj_size": 0},
    "SmoothL1Loss": {"beta": 1.0},
    "Softmax": {"dim": None},
    "Softmin": {"dim": None},
    "Transformer": {"batch_first": False},
    "TransformerEncoder": {"use_nested_tensor": False},
    "Upsample": {"align_corners": None, "recompute_scale_factor": None},
}


def bring_up_to_date(module: Module) -> None:
    own = vars(module)
    own.setdefault("_non_persistent_buffers_set", set())
    for name in HOOK_TABLES:
        own.setdefault(name, OrderedDict())
    for cls in type(module).__mro__:
        added = _ADDED.get(cls.__name__, {}) if cls.__module__.startswith("rushlight.") else {}
        for name, value in added.items():
            if name not in own.get("_modules", ()):
                own.setdefault(name, value)
    hooks = own["_load_state_dict_pre_hooks"]
    for key, hook in hooks.items():
        if not isinstance(hook, _WrappedHook):
            hooks[key] = _WrappedHook(hook, module if getattr(hook, "_takes_module", 1) else None)
