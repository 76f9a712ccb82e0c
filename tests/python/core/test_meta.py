"""The meta device. parity/meta.py holds each operator's results there to PyTorch's."""

import copy
import io
import pickle

import pytest

import rushlight as torch
from helpers import assert_equal
from pointwise_list import ARITY
from rushlight import nn


def meta(*shape):
    return torch.empty(shape, device="meta")


def geometry(x):
    return x.shape, x.dtype, x.stride()


def test_a_tensor_has_a_description_and_no_memory():
    x = meta(2**30, 2**20).T
    assert (x.is_meta, x.device, x.stride(), x.data_ptr()) == (
        True,
        torch.device("meta"),
        (1, 2**20),
        0,
    )
    assert (x @ x.T).shape == (2**20, 2**20)
    assert repr(meta(3).long()) == "tensor(..., device='meta', size=(3,), dtype=torch.int64)"
    assert f"{meta()}" == "tensor(..., device='meta', size=())"


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("x.sum().item()", RuntimeError),
        ("bool(x.any())", RuntimeError),
        ("torch.equal(x, x)", RuntimeError),
        ("x.unique()", RuntimeError),
        ("x.tolist()", NotImplementedError),
        ("x.cpu()", NotImplementedError),
        ("x[x > 0]", NotImplementedError),
        ("torch.ones(2).copy_(x)", NotImplementedError),
        ("torch.ones(2) + x", RuntimeError),
        ("x.numpy()", TypeError),
    ],
)
def test_reading_a_value_is_an_error(code, error):
    with pytest.raises(error, match="meta"):
        eval(code, {"torch": torch, "x": meta(2)})


def test_nothing_is_drawn():
    state = torch.get_rng_state()
    with torch.device("meta"):
        nn.Dropout()(nn.Linear(3, 3)(torch.randn(3, generator=torch.default_generator)))
        nn.init.trunc_normal_(torch.empty(3))
        assert torch.multinomial(torch.rand(4), 2).is_meta
    assert torch.equal(state, torch.get_rng_state())


def test_each_listed_element_wise_op_needs_nothing_more():
    for name, arity in ARITY.items():
        takes_integers = name.startswith(("bitwise", "gcd", "lcm"))
        x = torch.ones(2, 3, dtype=torch.int64 if takes_integers else None).T
        op = getattr(torch, name)
        assert geometry(op(*[x.to("meta")] * arity)) == geometry(op(*[x] * arity)), name


MODELS = {
    "convolutions": (
        lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2), nn.Flatten()),
        (2, 3, 8, 8),
    ),
    "attention": (lambda: nn.TransformerEncoderLayer(8, 2, 16), (5, 2, 8)),
    "recurrent": (lambda: nn.LSTMCell(4, 5), (2, 4)),
    "lazy": (lambda: nn.LazyLinear(3), (2, 4)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_training_step_has_the_shapes_of_a_real_one(name):
    def step(device):
        build, shape = MODELS[name]
        with torch.device(device):
            model = build()
            loss = model(torch.ones(shape))[0].sum()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        torch.optim.Adam(model.parameters()).step()
        assert loss.device.type == device
        return [geometry(x.grad) for x in model.parameters()]

    assert step("meta") == step("cpu")


def test_checks_on_data_are_skipped_and_those_on_shapes_are_not():
    assert torch.linalg.cholesky(meta(2, 3, 3)).shape == (2, 3, 3)
    assert torch.fft.rfft(meta(4, 10)).shape == (4, 6)
    assert nn.functional.cross_entropy(meta(4, 3), meta(4).long()).shape == ()
    x = meta(3)
    x[x > 0] = 1
    with pytest.raises(RuntimeError, match="square"):
        torch.linalg.cholesky(meta(2, 3))


def test_a_model_of_twenty_billion_parameters():
    with torch.device("meta"):
        model = nn.Sequential(*(nn.TransformerEncoderLayer(6144, 48, 24576) for _ in range(45)))
    assert sum(x.numel() for x in model.parameters()) > 20e9


def tied():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2), nn.BatchNorm1d(2))
    model[1].weight = model[0].weight
    return model


def test_moving_a_model_there_leaves_its_old_parameters_their_values():
    model = tied()
    before = dict(model.named_parameters())
    expected = model.eval()(torch.ones(1, 2))
    buffers = dict(model.named_buffers())
    model.to("meta")
    assert all(x.is_meta for x in model.state_dict().values())
    assert model[0].weight is model[1].weight
    assert_equal(
        torch.func.functional_call(model, (before, buffers), torch.ones(1, 2)), expected.detach()
    )


@pytest.mark.parametrize("assign", [True, False])
def test_a_model_built_there_takes_a_checkpoint(assign):
    source = tied().eval()
    with torch.device("meta"):
        model = tied().eval()
    if not assign:
        with pytest.warns(UserWarning, match="assign=True"):
            model.load_state_dict(source.state_dict())
        model.to_empty(device="cpu")
    model.load_state_dict(source.state_dict(), assign=assign)
    assert model[0].weight is model[1].weight
    assert type(model[0].bias) is nn.Parameter
    assert torch.equal(model(torch.ones(1, 2)), source(torch.ones(1, 2)))


@pytest.mark.parametrize("as_zip", [True, False])
def test_a_checkpoint_loads_there(as_zip):
    whole = torch.ones(4, 3)
    torch.save([whole, whole.T[1:]], file := io.BytesIO(), _use_new_zipfile_serialization=as_zip)
    file.seek(0)
    first, second = torch.load(file, map_location="meta")
    assert (first.is_meta, geometry(second)) == (True, geometry(whole.T[1:]))


def test_copies_and_files_keep_the_description():
    x = nn.Parameter(meta(3, 4).T.double())
    torch.save(x, file := io.BytesIO())
    file.seek(0)
    for twin in (torch.load(file), copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert (twin.is_meta, type(twin), geometry(twin)) == (True, nn.Parameter, geometry(x))


def test_the_stored_form_is_pytorchs():
    stored = (
        b"crushlight._utils\n_rebuild_meta_tensor_no_storage\n"
        b"(crushlight\nfloat32\n(I3\nI4\nt(I1\nI3\ntI00\ntR."
    )
    assert geometry(pickle.loads(stored)) == ((3, 4), torch.float32, (1, 3))
