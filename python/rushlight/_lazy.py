"""The parts of the package that are imported on first use."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Each name, and the submodule that is it or holds it.
_HOMES = {
    "__config__": "__config__",
    "_assert": "_queries",
    "_dynamo": "_dynamo",
    "_inductor": "_inductor",
    "accelerator": "accelerator",
    "adaptive_max_pool1d": "_layer_ops",
    "amp": "amp",
    "ao": "ao",
    "are_deterministic_algorithms_enabled": "backends._switches",
    "asarray": "_asarray",
    "autocast": "amp",
    "autograd": "autograd",
    "backends": "backends",
    "binary_cross_entropy_with_logits": "_layer_ops",
    "broadcast_shapes": "_shapes",
    "compile": "compiler",
    "compiler": "compiler",
    "cosine_embedding_loss": "_layer_ops",
    "cpu": "cpu",
    "cuda": "cuda",
    "distributed": "distributed",
    "distributions": "distributions",
    "einsum": "_shapes",
    "embedding": "_layer_ops",
    "explain": "_explain.memory",
    "export": "export",
    "fft": "fft",
    "finfo": "_type_info",
    "from_dlpack": "utils.dlpack",
    "func": "func",
    "functional": "functional",
    "fx": "fx",
    "get_autocast_cpu_dtype": "amp.autocast_mode",
    "get_autocast_dtype": "amp.autocast_mode",
    "get_autocast_gpu_dtype": "amp.autocast_mode",
    "get_device_module": "_queries",
    "get_float32_matmul_precision": "backends._switches",
    "get_num_interop_threads": "backends._switches",
    "gradient": "_shapes",
    "graph": "_explain.graphs",
    "hinge_embedding_loss": "_layer_ops",
    "histogramdd": "_histogram",
    "hub": "hub",
    "iinfo": "_type_info",
    "is_autocast_cpu_enabled": "amp.autocast_mode",
    "is_autocast_enabled": "amp",
    "is_deterministic_algorithms_warn_only_enabled": "backends._switches",
    "is_storage": "_queries",
    "jit": "jit",
    "kl_div": "_layer_ops",
    "library": "library",
    "linalg": "linalg",
    "load": "serialization",
    "lu": "_lu",
    "margin_ranking_loss": "_layer_ops",
    "max_pool1d_with_indices": "_layer_ops",
    "mps": "mps",
    "multiprocessing": "multiprocessing",
    "nested": "nested",
    "nn": "nn",
    "nonzero": "_shapes",
    "onnx": "onnx",
    "opencl": "opencl",
    "optim": "optim",
    "pca_lowrank": "_lowrank",
    "poisson_nll_loss": "_layer_ops",
    "profiler": "profiler",
    "quantization": "quantization",
    "random": "random",
    "range": "_old_ops",
    "return_types": "return_types",
    "safetensors": "safetensors",
    "save": "serialization",
    "serialization": "serialization",
    "set_default_tensor_type": "_settings",
    "set_float32_matmul_precision": "backends._switches",
    "set_flush_denormal": "backends._switches",
    "set_num_interop_threads": "backends._switches",
    "set_printoptions": "_settings",
    "sparse": "sparse",
    "special": "special",
    "storage": "storage",
    "svd_lowrank": "_lowrank",
    "tensordot": "_shapes",
    "testing": "testing",
    "to_dlpack": "utils.dlpack",
    "triplet_margin_loss": "_layer_ops",
    "typename": "_queries",
    "types": "types",
    "use_as_torch": "_alias",
    "use_deterministic_algorithms": "backends._switches",
    "utils": "utils",
    "version": "version",
    "vision": "vision",
    "vmap": "func",
    "xpu": "xpu",
    "GradScaler": "amp",
    "TypedStorage": "storage",
    "UntypedStorage": "storage",
}


def find(name: str) -> object:
    if name == "__all__":
        return _exported()
    if name.startswith("_foreach_"):
        from rushlight._foreach import FUNCTIONS

        vars(sys.modules["rushlight"]).update(FUNCTIONS)
        if name in FUNCTIONS:
            return FUNCTIONS[name]
    if name not in _HOMES:
        raise AttributeError(
            f"Rushlight has no attribute {name!r}. If PyTorch has it, it is not implemented here;"
            " docs/compatibility.md says what is"
        )
    home = f"rushlight.{_HOMES[name]}"
    __import__(home)
    found = sys.modules[home] if _HOMES[name] == name else getattr(sys.modules[home], name)
    setattr(sys.modules["rushlight"], name, found)
    return found


def names() -> list[str]:
    return sorted({*vars(sys.modules["rushlight"]), *_HOMES})


def _exported() -> list[str]:
    """What `help()` lists and `import *` takes. No modules: `random` would hide Python's own."""
    package = sys.modules["rushlight"]
    public = [name for name in names() if name[0] != "_" and name != "TYPE_CHECKING"]
    own = [name for name in public if _HOMES.get(name) != name]
    return [name for name in own if type(getattr(package, name)) is not type(sys)]


def export_all(module: str, *submodules: str) -> None:
    """Gives a module an `__all__`, without which `help()` omits the names that it gathers."""
    members = vars(sys.modules[module])
    public = [name for name in members if name[0] != "_" and type(members[name]) is not type(sys)]
    members["__all__"] = sorted([*public, *submodules])


def submodule_finder(package: str) -> Callable[[str], Any]:
    """A `__getattr__` for a package, which imports its submodules on first use."""

    def find_submodule(name: str) -> Any:
        home = f"{package}.{name}"
        try:
            __import__(home)
        except ModuleNotFoundError as error:
            if error.name != home:
                raise
            raise AttributeError(f"module {package!r} has no attribute {name!r}") from None
        return sys.modules[home]

    return find_submodule
