"""Makes `torch` and `torchvision` resolve to Rushlight, in this process and in its workers."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader

import rushlight
from rushlight import torch_version
from rushlight._imports import _lazy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from types import ModuleType
    from typing import Any

_WORKER_PATH = os.path.join(os.path.dirname(__file__), "_alias_path")
_FORK_SERVER = "multiprocessing.forkserver"
PACKAGES = {
    "torch": "rushlight",
    "torchvision": "rushlight.vision",
    "functorch": "rushlight._functorch.apis",
}


class _AliasLoader:
    """Loads `torch.x` as the very module `rushlight.x`."""

    def __init__(self, target: ModuleType) -> None:
        self._target = target

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def get_code(self, name: str) -> Any:
        """For `python -m torch.x`."""
        return self._target.__loader__.get_code(self._target.__name__)  # type: ignore[union-attr]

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
        origin = getattr(module, "__file__", None)
        return ModuleSpec(name, _AliasLoader(module), origin=origin)  # type: ignore[arg-type]

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """`importlib.metadata` asks this. A search of given folders is not about the alias."""
        if "path" not in vars(context or self):
            yield from _lazy.load("_imports._distributions").find(getattr(context, "name", None))


def _explain_extensions() -> None:
    """Loading a module that is linked to PyTorch fails with no more than a library's name."""
    create = ExtensionFileLoader.create_module

    def create_or_explain(self: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType:
        try:
            return create(self, spec)
        except ImportError as error:
            if not any(library in str(error) for library in ("libtorch", "libc10")):
                raise
            raise ImportError(
                f"{spec.name} is compiled against PyTorch's C++ library, which Rushlight does not"
                f" have ({error}). Leave its package out, or use real PyTorch",
                name=spec.name,
                path=spec.origin,
            ) from None

    ExtensionFileLoader.create_module = create_or_explain  # type: ignore[method-assign]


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


def stand_in_for(package: str) -> None:
    """Called by a package of that name as it is imported, to be replaced by Rushlight's."""
    install(torch_version.LOCAL_LABEL, for_workers=False)
    module = sys.modules[package] = importlib.import_module(PACKAGES[package])
    if package == "torchvision":
        vars(module)["__version__"] = torch_version.TORCHVISION_VERSION + torch_version.LOCAL_LABEL


def install(label: str = "", for_workers: bool = True) -> None:
    """Resolve `torch` to Rushlight from now on. Calling it again changes nothing."""
    sys.modules["torch"] = rushlight
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _Finder())
    # Libraries choose what to call by these.
    rushlight.__version__ = torch_version.TorchVersion(torch_version.PYTORCH_VERSION + label)
    rushlight.__name__ = "torch"
    _lazy.complete("rushlight._C")
    _explain_extensions()
    if for_workers and _WORKER_PATH not in sys.path:
        sys.path.insert(1, _WORKER_PATH)
    for value in list(vars(rushlight).values()):
        if isinstance(value, type) and value.__module__ == "rushlight":
            value.__module__ = "torch"  # so that `print(type(x))` shows what the script expects
    if "rushlight.nn.init" in sys.modules:
        sys.modules["rushlight.nn.init"]._follow_alias()
