"""Makes `torch` and `torchvision` resolve to Rushlight, in this process and in its workers."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

import rushlight
from rushlight import torch_version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType

_WORKER_PATH = os.path.join(os.path.dirname(__file__), "_alias_path")
_FORK_SERVER = "multiprocessing.forkserver"
PACKAGES = {"torch": "rushlight", "torchvision": "rushlight.vision"}


class _AliasLoader:
    """Loads `torch.x` as the very module `rushlight.x`."""

    def __init__(self, target: ModuleType) -> None:
        self._target = target

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._target
        # An import binds a module on its parent, where a function may have its name, as in
        # `autograd.gradcheck`. Modules that are listed already are not imported.
        for name, value in list(vars(self._target).items()):
            hidden = sys.modules.get(f"{self._target.__name__}.{name}", value)
            if hidden is not value:
                sys.modules[f"{module.__name__}.{name}"] = hidden


class _ForkServerLoader(SourceFileLoader):
    """A fork server may preload modules before it has sys.path, so it must install the alias."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        set_preload = module.set_forkserver_preload

        def preload_alias_first(names: Sequence[str]) -> None:
            set_preload(["rushlight._imports._alias_path.torch", *names])

        vars(module)["set_forkserver_preload"] = preload_alias_first


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == _FORK_SERVER and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _ForkServerLoader(name, spec.origin)
            return spec
        package, dot, rest = name.partition(".")
        if package not in PACKAGES:
            return None
        real_name = PACKAGES[package] + dot + rest
        try:
            module = importlib.import_module(real_name)
        except ModuleNotFoundError as error:
            if error.name != real_name:
                raise
            return None
        return ModuleSpec(name, _AliasLoader(module))  # type: ignore[arg-type]


def use_as_torch() -> None:
    """Makes `import torch` give Rushlight, as `python -m rushlight` does. It is for notebooks.

    Call it before anything imports `torch`. It covers `torchvision` and worker processes too, and
    lasts until the process ends.
    """
    if sys.modules.get("torch") not in (None, rushlight):
        raise RuntimeError(
            "use_as_torch: PyTorch is already imported, and what imported it would go on using it;"
            " restart the kernel or interpreter, and make this call before any other import"
        )
    install()


def install() -> None:
    """Resolve `torch` to Rushlight from now on. Calling it again changes nothing."""
    sys.modules["torch"] = rushlight
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _Finder())
    # Libraries choose what to call by this.
    rushlight.__version__ = torch_version.TorchVersion(torch_version.PYTORCH_VERSION)
    if _WORKER_PATH not in sys.path:
        sys.path.insert(1, _WORKER_PATH)
    for value in list(vars(rushlight).values()):
        if isinstance(value, type) and value.__module__ == "rushlight":
            value.__module__ = "torch"  # so that `print(type(x))` shows what the script expects
