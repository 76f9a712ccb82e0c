"""`help()` shows a description of every public name, and a signature for all that can be called."""

import enum
import functools
import importlib
import inspect
import pkgutil
import pydoc
import sys
from types import ModuleType

import pytest

import rushlight
from rushlight._stand_ins import is_absent

pytestmark = pytest.mark.once

PROPERTIES = (property, functools.cached_property, type(rushlight.Tensor.shape))


def is_public(path):
    return not any(part.startswith("_") for part in path.split("."))


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("rushlight")


def public_modules():
    for found in pkgutil.walk_packages(rushlight.__path__, "rushlight."):
        if is_public(found.name) and "openblas" not in found.name:
            importlib.import_module(found.name)
    names = [name for name in sys.modules if name.partition(".")[0] == "rushlight"]
    modules = {name: sys.modules[name] for name in sorted(names) if is_public(name)}
    ours = {name: x for name, x in modules.items() if x.__name__.startswith("rushlight")}
    return {name: module for name, module in ours.items() if not is_absent(module)}


def is_offered(module, name):
    """What a module imports is for its own use, if it has an `__all__` that leaves it out."""
    value = getattr(module, name)
    is_listed = name in getattr(module, "__all__", [name]) or inspect.getmodule(value) is module
    is_lent = "._stand_ins." in (getattr(value, "__module__", None) or "")
    return is_listed and not is_absent(value) and not is_lent


def members_of_class(cls):
    """What our classes define, leaving out data and what Python's own bases give."""
    for name in filter(is_public, dir(cls)):
        owner = next((base for base in cls.__mro__ if name in vars(base)), None)
        if is_ours(owner) and not issubclass(cls, enum.Enum):
            member = getattr(cls, name)
            if isinstance(member, PROPERTIES) or inspect.isroutine(member):
                yield f"{owner.__module__}.{owner.__qualname__}.{name}", member


@functools.cache
def public_objects():
    """Each module, class, function, method and property, under one of its names."""
    found = {}
    for path, module in public_modules().items():
        found[id(module)] = path, module
        for name in filter(is_public, dir(module)):
            value = getattr(module, name)
            is_op = type(value) is type(rushlight.add)
            if callable(value) and (is_op or is_ours(value)) and is_offered(module, name):
                found.setdefault(id(value), (f"{path}.{name}", value))
    objects = dict(found.values())
    for value in list(objects.values()):
        if isinstance(value, type):
            objects.update(members_of_class(value))
    return objects


def description(path, value):
    """What `help()` prints below the signature. Methods inherit theirs, and classes do not."""
    text = value.__doc__ if isinstance(value, (type, ModuleType)) else inspect.getdoc(value)
    calls = tuple(f"{name}(" for name in (path.rpartition(".")[2], getattr(value, "__name__", "")))
    paragraphs = (text or "").strip().split("\n\n")
    is_usage = paragraphs[0].startswith(calls) and paragraphs[0].endswith(")")
    return " ".join(paragraphs[is_usage:])


def has_signature(value):
    try:
        inspect.signature(value)
    except ValueError:
        return False
    return True


def test_the_walk_reaches_every_kind_of_name():
    assert {
        "rushlight.add",
        "rushlight.linalg.svd",
        "rushlight.nn.Linear",
        "rushlight.optim.adam",
        "rushlight._C.TensorBase.shape",
        "rushlight._C.TensorBase.add_",
        "rushlight.device.index",
    } <= set(public_objects())


def test_every_public_name_is_described():
    objects = public_objects()
    assert [path for path in objects if not description(path, objects[path])] == []


def test_everything_that_can_be_called_has_a_signature():
    def needs_one(value):
        is_built_in = isinstance(value, type) and issubclass(value, (BaseException, str))
        return callable(value) and not is_built_in and not isinstance(value, ModuleType)

    objects = public_objects().items()
    assert [path for path, value in objects if needs_one(value) and not has_signature(value)] == []


@pytest.mark.parametrize(
    ("module", "call"),
    [
        ("rushlight", "einsum("),
        ("rushlight", "addmm("),
        ("rushlight.nn", "class Linear("),
        ("rushlight.nn.functional", "cross_entropy("),
        ("rushlight.nn.utils", "clip_grad_norm_("),
        ("rushlight.distributions", "class Normal("),
        ("rushlight.fft", "rfft("),
        ("rushlight.linalg", "svd("),
        ("rushlight.special", "erfcx("),
    ],
)
def test_a_modules_page_has_the_names_that_it_gathers(module, call):
    assert call in pydoc.render_doc(importlib.import_module(module), renderer=pydoc.plaintext)


def test_a_star_import_takes_lazy_names_and_no_modules():
    names = {}
    exec("from rushlight import *", names)
    assert {"add", "einsum", "float32", "save"} <= names.keys()
    assert not {"random", "types", "nn"} & names.keys()
