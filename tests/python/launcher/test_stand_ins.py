"""The names that libraries take from PyTorch's private and absent modules."""

import importlib

import pytest

import rushlight as torch
from rushlight._stand_ins import _absent

pytestmark = pytest.mark.once


def module(path):
    return importlib.import_module(f"rushlight.{path}".rstrip("."))


def test_every_supplied_name_resolves(python):
    program = """
import importlib
from rushlight._stand_ins import SUPPLIED, is_absent
for path, sources in SUPPLIED.items():
    module = importlib.import_module(f"torch.{path}".rstrip("."))
    print(*(x for x in " ".join(sources.values()).split() if is_absent(getattr(module, x))), end="")
"""
    assert python("-m", "rushlight", "-c", program).stdout == ""


@pytest.mark.parametrize("path", ["", "_C", "_dynamo", "fx", "distributed.fsdp", "vision.models"])
def test_an_invented_name_does_not_exist(path):
    assert not hasattr(module(path), "invented")
    with pytest.raises(ImportError):
        module(f"{path}.invented".lstrip("."))


def test_an_absent_name_imports_and_refuses_to_run():
    assert "symbolic_trace" in _absent.names()["fx"]
    with pytest.raises(NotImplementedError, match=r"torch\.fx\.symbolic_trace; use forward hooks"):
        module("fx").symbolic_trace(torch.nn.ReLU())
    assert not isinstance(torch.ones(1), module("distributed.tensor").DTensor)


def test_an_absent_exception_can_be_named_in_except():
    with pytest.raises(KeyError):
        try:
            raise KeyError
        except module("distributed.elastic.multiprocessing.api").SignalException:
            pass


def test_flattening_tensors_and_back():
    parts = [torch.arange(6.0).view(2, 3), torch.ones(2)]
    flat = torch._utils._flatten_dense_tensors(parts)
    assert flat.tolist() == [0, 1, 2, 3, 4, 5, 1, 1]
    assert all(map(torch.equal, torch._utils._unflatten_dense_tensors(flat, parts), parts))


def test_names_that_libraries_know_by_their_module(python):
    program = "import functorch, torch\n"
    program += "print(functorch.vmap is torch.vmap, torch.nn.init.normal_.__module__)"
    assert python("-m", "rushlight", "-c", program).stdout == "True torch.nn.init\n"


def test_the_storages_of_one_dtype():
    assert torch.ShortStorage.from_buffer(bytes([1, 2, 3, 4]), "big").tolist() == [258, 772]
    assert isinstance(torch.ones(1).storage(), torch.FloatStorage)
    assert not isinstance(torch.IntStorage([1]), torch.FloatStorage)
