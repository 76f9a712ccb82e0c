"""The parts of the package that are imported on first use."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# The build writes `_lazy_names.pyi` from these two, for type checkers.
SUBMODULES = """
    __config__ _dynamo _inductor _ops accelerator amp ao autograd backends compiler cpu cuda
    distributed distributions export fft func functional fx hub jit library linalg mps
    multiprocessing nested nn onnx opencl optim overrides profiler quantization random return_types
    safetensors serialization sparse special storage testing types utils version vision xpu
"""
MEMBERS = {
    "_ops": "Tag ops",
    "_core._queries": "_assert get_device_module is_storage typename",
    "_core._settings": "set_default_tensor_type set_printoptions",
    "_core._type_info": "finfo iinfo",
    "_explain.graphs": "graph",
    "_explain.memory": "explain",
    "_imports._alias": "use_as_torch",
    "_python_ops._asarray": "asarray",
    "_python_ops._histogram": "histogramdd",
    "_python_ops._layer_ops": """
        adaptive_max_pool1d binary_cross_entropy_with_logits cosine_embedding_loss embedding
        hinge_embedding_loss kl_div margin_ranking_loss max_pool1d_with_indices poisson_nll_loss
        triplet_margin_loss
    """,
    "_python_ops._lowrank": "pca_lowrank svd_lowrank",
    "_python_ops._lu": "lu",
    "_python_ops._old_ops": "range",
    "_python_ops._shapes": "broadcast_shapes einsum gradient nonzero tensordot",
    "amp": "GradScaler autocast is_autocast_enabled",
    "amp.autocast_mode": """
        get_autocast_cpu_dtype get_autocast_dtype get_autocast_gpu_dtype is_autocast_cpu_enabled
    """,
    "backends._switches": """
        are_deterministic_algorithms_enabled get_float32_matmul_precision get_num_interop_threads
        is_deterministic_algorithms_warn_only_enabled set_float32_matmul_precision
        set_flush_denormal set_num_interop_threads use_deterministic_algorithms
    """,
    "compiler": "compile",
    "func": "vmap",
    "serialization": "load save",
    "storage": "TypedStorage UntypedStorage",
    "utils.dlpack": "from_dlpack to_dlpack",
}

# Each name, and the submodule that is it or holds it.
_HOMES = {name: name for name in SUBMODULES.split()} | {
    name: home for home, members in MEMBERS.items() for name in members.split()
}


def load(path: str) -> Any:
    """A module of the package. This is how a method fronts for a part that stands on its class."""
    __import__(f"rushlight.{path}")
    return sys.modules[f"rushlight.{path}"]


def find(name: str) -> object:
    if name == "__all__":
        return _exported()
    if name.startswith("_foreach_") and name in (lifted := load("_python_ops._foreach").FUNCTIONS):
        vars(sys.modules["rushlight"]).update(lifted)
        return lifted[name]
    if name not in _HOMES:
        raise AttributeError(
            f"Rushlight has no attribute {name!r}. If PyTorch has it, it is not implemented here;"
            " docs/compatibility.md says what is"
        )
    home = load(_HOMES[name])
    found = home if _HOMES[name] == name else getattr(home, name)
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
