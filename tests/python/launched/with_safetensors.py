"""The official `safetensors.torch`, in an empty folder. It passes under PyTorch too."""

import json
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load, load_file, load_model, save, save_file, save_model
from torch import nn

DTYPES = (
    *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64"),
)


def assert_same(loaded, saved):
    assert loaded.keys() == saved.keys()
    for name, tensor in loaded.items():
        assert (tensor.dtype, tensor.shape) == (saved[name].dtype, saved[name].shape), name
        assert tensor.tolist() == saved[name].tolist(), name


def check_round_trips(tensors):
    assert_same(load(save(tensors)), tensors)
    save_file(tensors, "all.safetensors", {"format": "pt"})
    for backend in ("mmap", "pread"):
        loaded = load_file("all.safetensors", backend=backend)
        assert_same(loaded, tensors)
        assert save(loaded) == save(tensors)
        loaded["float32"].zero_()  # which must not reach the file
        with safe_open("all.safetensors", "pt", backend=backend) as file:
            assert file.metadata() == {"format": "pt"}
            assert_same({name: file.get_tensor(name) for name in tensors}, tensors)
            parts = {name: file.get_slice(name)[1:, 1:4] for name in DTYPES}
        assert_same(parts, {name: tensors[name][1:, 1:4] for name in DTYPES})


def check_files_without_alignment(tensors):
    """Early versions did not pad the header, and many published models are still like that."""
    data = save(tensors)
    length = int.from_bytes(data[:8], "little")
    for padding in range(8):
        header = json.dumps(json.loads(data[8 : 8 + length])).encode() + b" " * padding
        path = Path(f"old{padding}.safetensors")
        path.write_bytes(len(header).to_bytes(8, "little") + header + data[8 + length :])
        assert_same(load_file(path), tensors)


def tied_model():
    model = nn.Sequential(nn.Embedding(5, 3), nn.LayerNorm(3), nn.Linear(3, 5))
    model[2].weight = model[0].weight
    return model


def check_shared_tensors():
    model, other = tied_model(), tied_model()
    with pytest.raises(RuntimeError, match="share memory"):
        save(model.state_dict())
    save_model(model, "tied.safetensors")
    assert "2.weight" not in load_file("tied.safetensors")
    assert load_model(other, "tied.safetensors") == (set(), [])
    assert_same(other.state_dict(), model.state_dict())
    halves = dict(zip("ab", torch.arange(6.0).chunk(2), strict=True))
    assert_same(load(save(halves)), halves)


def check_loaded_tensors_stand_alone():
    """Each has a storage of its own size, without which `save_model` refuses a model."""
    save_model(nn.Linear(3, 5), "linear.safetensors")
    model = nn.Linear(3, 5)
    model.load_state_dict(load_file("linear.safetensors"), assign=True)
    assert model.bias.untyped_storage().nbytes() == 20
    model(torch.ones(3)).sum().backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    save_model(model, "again.safetensors")
    assert_same(load_file("again.safetensors"), model.state_dict())


torch.manual_seed(0)
samples = {name: torch.randint(0, 100, (3, 5)).to(getattr(torch, name)) for name in DTYPES}
samples |= {
    "0-d": torch.tensor(2.5),
    "empty": torch.ones(0, 3),
    "leaf": nn.Parameter(torch.ones(2)),
}
check_round_trips(samples)
check_files_without_alignment(samples)
check_shared_tensors()
check_loaded_tensors_stand_alone()
print(torch.__spec__.name)
