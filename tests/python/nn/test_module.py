"""Module, Parameter and the containers."""

import copy
import io
import pickle
import weakref
from collections import OrderedDict

import pytest

import rushlight as torch
from rushlight import nn


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.full((2,), 3.0))
        self.shift = nn.Buffer(torch.zeros(2))
        self.register_buffer("count", torch.tensor(1), persistent=False)

    def forward(self, x, factor=1):
        return x * self.weight * factor + self.shift


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def test_parameter_shares_its_data_and_gives_plain_results():
    data = torch.ones(2)
    parameter = nn.Parameter(data)
    assert parameter.data_ptr() == data.data_ptr() and not data.requires_grad
    assert type(parameter * 2) is type(parameter.data) is torch.Tensor
    assert repr(parameter) == "Parameter containing:\ntensor([1., 1.], requires_grad=True)"


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
def test_copies_are_independent_and_keep_tied_weights(duplicate):
    model = nn.Sequential(Scale(), Scale())
    model[1].weight = model[0].weight
    model(torch.ones(2)).sum().backward()
    twin = duplicate(model)
    assert twin[0].weight is twin[1].weight and twin[0].weight is not model[0].weight
    assert type(twin[0].weight) is nn.Parameter and twin[0].weight.grad is None
    twin[0]._buffers["shift"] = torch.ones(2)
    assert twin[0].shift.tolist() == [1, 1] and model[0].shift.tolist() == [0, 0]


@pytest.mark.parametrize(
    "replace",
    [
        lambda module, value: setattr(module, "weight", value),
        lambda module, value: module.register_parameter("weight", value),
        lambda module, value: module._parameters.__setitem__("weight", value),
        lambda module, value: module._parameters.update(weight=value),
        lambda module, value: setattr(module, "_parameters", {"weight": value}),
        lambda module, value: setattr(copy.copy(module), "weight", value),
    ],
)
def test_a_member_that_was_read_can_be_replaced(replace):
    module, value = Scale(), nn.Parameter(torch.ones(1))
    assert module.weight is not value
    replace(module, value)
    assert module.weight is value
    del module._parameters["weight"]
    assert not hasattr(module, "weight")


def test_a_module_is_freed_without_the_cycle_collector():
    module = Scale()
    module(torch.ones(2))
    reference = weakref.ref(module)
    del module
    assert reference() is None


def test_bad_members_are_refused():
    module = Scale()
    with pytest.raises(TypeError, match="as parameter 'weight'"):
        module.weight = torch.ones(2)
    with pytest.raises(TypeError, match="as buffer 'shift'"):
        module.shift = 3
    with pytest.raises(KeyError, match="already exists"):
        module.register_buffer("weight", None)
    with pytest.raises(KeyError, match="dot"):
        module.add_module("a.b", Scale())
    with pytest.raises(AttributeError, match=r"before Module\.__init__"):
        Scale.__new__(Scale).child = module


def test_state_dict_round_trip_and_errors():
    model = nn.Sequential(OrderedDict(a=Scale(), b=Scale()))
    state = model.state_dict()
    assert list(state) == ["a.weight", "a.shift", "b.weight", "b.shift"]
    assert repr(model.load_state_dict(state)) == "<All keys matched successfully>"
    partial = {"a.weight": torch.ones(2), "a.count": 1, "c.d": 2}
    keys = model.load_state_dict(partial, strict=False)
    assert keys == (["a.shift", "b.weight", "b.shift"], ["c.d", "a.count"])
    assert model.a.weight.tolist() == [1, 1]
    with pytest.raises(RuntimeError, match=r"(?s)Missing key.*Unexpected key"):
        model.load_state_dict(partial)
    with pytest.raises(RuntimeError, match=r"size mismatch for a\.weight"):
        model.load_state_dict({"a.weight": torch.ones(3)}, strict=False)
    model.load_state_dict({key: x.double() for key, x in state.items()}, assign=True)
    assert model.b.weight.dtype == torch.float64 and model.b.weight.requires_grad


def test_casting_keeps_parameters_and_spares_integers():
    module = Scale()
    weight = module.weight
    module(torch.ones(2)).sum().backward()
    module.to("cpu", torch.float64)
    assert module.weight is weight and module.count.dtype == torch.int64
    assert weight.dtype == weight.grad.dtype == module.shift.dtype == torch.float64
    with pytest.raises(TypeError, match="floating point"):
        module.to(torch.int32)


def test_forward_hooks_replace_values_until_removed():
    module, x = Scale(), torch.ones(2)
    with (
        module.register_forward_pre_hook(lambda m, a, k: (a, {"factor": 2}), with_kwargs=True),
        module.register_forward_hook(lambda m, args, out: out + 1),
        module.register_forward_hook(lambda m, args, out: out * 10, prepend=True),
    ):
        assert module(x).tolist() == copy.deepcopy(module)(x).tolist() == [61, 61]
    assert module(x).tolist() == [3, 3]


def test_backward_hooks_see_and_replace_gradients():
    module, x, seen = Scale(), torch.ones(2, requires_grad=True), []
    module.register_full_backward_pre_hook(lambda m, out: (out[0] * 2,))
    module.register_full_backward_hook(lambda m, inputs, out: seen.append((*inputs, *out)))
    module(torch.ones(2)).sum().backward()
    module.register_full_backward_hook(lambda m, inputs, out: (-inputs[0], None))
    module(x, 1).sum().backward()
    assert seen[0][0] is None and seen[0][1].tolist() == [2, 2]
    assert seen[1][0].tolist() == [6, 6] and x.grad.tolist() == [-6, -6]


def test_containers():
    first, second = Scale(), nn.Sequential(Scale())
    layers = nn.ModuleList([first, Scale()]).append(second)
    assert repr(layers) == (
        "ModuleList(\n  (0-1): 2 x Scale()\n  (2): Sequential(\n    (0): Scale()\n  )\n)"
    )
    del layers[1]
    layers.insert(0, second)
    assert list(layers[1:]) == [first, second] and layers.get_submodule("2.0") is second[-1]
    assert len(list(layers.parameters())) == 2
    values = nn.ParameterDict({"b": torch.ones(1), "a": torch.ones(2)})
    model = nn.ModuleDict({"d": values})
    model["l"] = nn.ParameterList([torch.ones(1), "text"])
    assert list(model.state_dict()) == ["d.a", "d.b", "l.0"]


def test_a_class_may_replace_how_it_is_called_and_read_at_any_time(monkeypatch):
    class Parent(nn.Module):
        def forward(self, x, scale=1):
            return x * scale

    class Child(Parent):
        pass

    class Wrapping(Child):
        def __call__(self, x):
            return super().__call__(x) + 100

        def __getattr__(self, name):
            return "missing"

    child = Child()
    assert (child(2, scale=3), Wrapping()(2), Wrapping().absent) == (6, 102, "missing")
    with pytest.raises(AttributeError, match="'Child' object has no attribute 'absent'"):
        child.absent  # noqa: B018
    monkeypatch.setattr(Parent, "__call__", lambda self, x: -x)
    monkeypatch.setattr(Parent, "__getattr__", lambda self, name: name)
    assert (child(2), child.absent) == (-2, "absent")


def test_hooks_run_however_they_reach_a_modules_tables():
    x, layer, other = torch.ones(1), nn.ReLU(), nn.ReLU()
    shallow = copy.copy(layer)
    layer.register_forward_hook(lambda *_: 3)
    other._forward_hooks.update(layer._forward_hooks)
    assert (layer(x), shallow(x), other(x)) == (3, 3, 3)
    other._forward_hooks.clear()
    assert other(x).tolist() == [1]


def test_a_subclass_may_replace_call_impl():
    class Constant(nn.ReLU):
        def _call_impl(self, x):
            return 4

    assert Constant()(torch.ones(1)) == 4


@pytest.mark.parametrize("owner", ["instance", "class", "base"])
def test_call_impl_may_be_replaced_late(owner, monkeypatch):
    layer = nn.ReLU()
    target = {"instance": layer, "class": nn.ReLU, "base": nn.Module}[owner]
    monkeypatch.setattr(target, "_call_impl", lambda *args: 4)
    assert layer(torch.ones(1)) == 4


def test_members_are_never_stale():
    layer = nn.Linear(1, 1)
    assert layer.weight is not None and "weight" not in vars(layer)
    vars(layer)["_parameters"] = {"weight": (other := nn.Parameter(torch.ones(1, 1)))}
    assert layer.weight is other
    layer.__class__ = type("Fixed", (nn.Linear,), {"weight": property(lambda _: 7)})
    assert layer.weight == 7


def test_assigning_a_state_keeps_ties():
    model = nn.Sequential(nn.Embedding(4, 3), nn.Linear(3, 4, bias=False))
    model[1].weight = model[0].weight
    model.load_state_dict(pickled(model.state_dict()), assign=True)
    assert model[0].weight is model[1].weight


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_deep_copies_of_unusual_weights():
    class Scaled(nn.Parameter):
        def __new__(cls, data=None, requires_grad=True):
            made = super().__new__(cls, data, requires_grad)
            made.scale = 0.5
            return made

    twin = copy.deepcopy(Scaled(torch.ones(2)))
    assert (type(twin), twin.scale) == (Scaled, 0.5)
    layer = nn.utils.weight_norm(nn.Linear(3, 2))
    assert copy.deepcopy(layer)(torch.ones(3)).equal(layer(torch.ones(3)))


@pytest.mark.parametrize("prefix", ["", "_orig_mod."])
@pytest.mark.parametrize("wrap", [torch.compile, lambda layer: layer])
def test_a_compiled_models_keys_load_either_way(wrap, prefix):
    model = wrap(nn.Linear(1, 1, bias=False))
    model.load_state_dict({prefix + "weight": torch.tensor([[7.0]])})
    assert model(torch.ones(1)).item() == model.weight.item() == 7


@pytest.mark.parametrize(
    ("layer", "attribute"),
    [
        (nn.Conv1d(2, 2, 1), "padding_mode"),
        (nn.LSTM(2, 2), "proj_size"),
        (nn.TransformerEncoderLayer(2, 1, 4).eval(), "activation"),
        (nn.BatchNorm1d(2), "_non_persistent_buffers_set"),
    ],
)
def test_a_model_from_before_an_attribute_existed(layer, attribute):
    x = torch.tensor([[1.0, 2], [4, 3]])
    expected, keys = layer(x)[0], list(layer.state_dict())
    del vars(layer)[attribute]
    torch.save(layer, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert loaded(x)[0].equal(expected) and list(loaded.state_dict()) == keys


def test_register_buffer_may_be_overridden_without_persistent():
    class Narrow(nn.Module):
        def register_buffer(self, name, tensor):
            super().register_buffer(name, tensor)

    (module := Narrow()).count = nn.Buffer(torch.zeros(1))
    assert list(module.state_dict()) == ["count"]


def test_a_deep_copy_of_a_parameter_shares_memory_with_no_other_copy():
    layer = nn.Linear(1, 1)
    twin, snapshot = copy.deepcopy((layer, layer.state_dict()))
    nn.init.zeros_(twin.weight)
    assert snapshot["weight"].equal(layer.weight)


def test_a_buffer_does_not_replace_a_plain_attribute():
    (module := nn.Module()).count = 5
    with pytest.raises(KeyError, match="already exists"):
        module.count = nn.Buffer(torch.zeros(1))
    assert module.count == 5


def test_a_backward_hook_cannot_give_a_gradient_to_a_constant_input():
    layer = nn.Linear(2, 2)
    layer.register_full_backward_hook(lambda module, inputs, outputs: outputs)
    with pytest.raises(RuntimeError, match="no input requires gradient"):
        layer(torch.ones(2)).sum().backward()
