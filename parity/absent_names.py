"""Write the list of PyTorch's public names that Rushlight lets a program import but not call.

Run it with a Python that has PyTorch and torchvision. A name that Rushlight has takes precedence.
"""

import importlib
import pkgutil
import types
import warnings
from collections.abc import Iterator
from pathlib import Path

LIST = Path(__file__).resolve().parents[1] / "python/rushlight/_stand_ins/absent.txt"
HEADER = "# Written by parity/absent_names.py: a module or an enumeration, and its members.\n"
# Each with how many levels of submodules.
PACKAGES = {
    "torch.ao": 3,
    "torch.distributed": 3,
    "torch.export": 1,
    "torch.fx": 3,
    "torch.hub": 0,
    "torch.jit": 1,
    "torch.mps": 1,
    "torch.nested": 0,
    "torch.onnx": 1,
    "torch.quantization": 1,
    "torch.sparse": 0,
    "torch.utils.benchmark": 0,
    "torch.utils.cpp_extension": 0,
    "torch.utils.mobile_optimizer": 0,
    "torch.xpu": 0,
    "torchvision.datasets": 0,
    "torchvision.io": 0,
    "torchvision.models": 2,
    "torchvision.ops": 1,
}
SCRIPTS = ("examples", "launch", "run")


def modules(path: str, depth: int) -> Iterator[types.ModuleType]:
    try:
        module = importlib.import_module(path)
    except ImportError:  # it needs some other package
        return
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])) if depth else ():
        if child.name[0] != "_" and child.name not in SCRIPTS:
            yield from modules(f"{path}.{child.name}", depth - 1)


def lines(module: types.ModuleType) -> Iterator[str]:
    path = module.__name__.removeprefix("torch").lstrip(".")
    listed = getattr(module, "__all__", ())
    family = ".".join(module.__name__.split(".")[:2]), "torch._C", "torch.nn.parallel"
    members = {
        name: value
        for name, value in vars(module).items()
        if name[0] != "_"
        and callable(value)
        and (name in listed or str(getattr(value, "__module__", "")).startswith(family))
    }
    if ".symbolic_opset" in path:  # hundreds each, which no program imports by name
        members = {}
    yield " ".join(["module", path, *sorted(members)])
    for name, value in members.items():
        if isinstance(value, type) and hasattr(value, "__members__"):
            yield " ".join(["enum", f"{path}.{name}", *value.__members__])


def aten_ops() -> str:
    schemas = importlib.import_module("torch")._C._jit_get_all_schemas()
    names = {schema.name[6:] for schema in schemas if schema.name.startswith("aten::")}
    return " ".join(["enum", "ops.aten", *sorted(name for name in names if name[:2] != "__")])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    found = [module for item in PACKAGES.items() for module in modules(*item)]
    listed = [line for module in found for line in lines(module)]
    LIST.write_text(HEADER + "".join(f"{line}\n" for line in [*listed, aten_ops()]))
