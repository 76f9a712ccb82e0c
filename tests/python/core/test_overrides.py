"""`__torch_function__` and modes. The names that hooks see are those that PyTorch gives."""

import copy
import inspect
import operator
import pickle
import threading

import numpy as np
import pytest

import rushlight as torch
from helpers import assert_equal
from rushlight import nn, overrides
from rushlight.nn import functional as F
from rushlight.overrides import TorchFunctionMode, resolve_name

seen = []


class Recording(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        seen.append(func)
        return super().__torch_function__(func, types, args, kwargs)


class Answering(torch.Tensor):
    """Runs nothing, so any arguments will do."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        seen.append(func)
        return "answer"


class Duck:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func, types, args, kwargs


class Log(TorchFunctionMode):
    def __init__(self):
        self.names = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.names.append(func.__name__)
        return func(*args, **(kwargs or {}))


@pytest.fixture(autouse=True)
def _forget():
    seen.clear()


def names_seen():
    return [resolve_name(func).removeprefix("torch.") for func in seen]


NAMESPACES = [torch, torch.Tensor, F, torch.linalg, torch.special, torch.fft]
# These take no tensor, or are not ops.
NOT_OPS = """
    as_subclass as_tensor asarray broadcast_shapes can_cast compile explain from_dlpack from_file
    from_numpy frombuffer
    graph load promote_types quantize range save seed set_ tensor to_dlpack to_numpy typename
    use_as_torch use_deterministic_algorithms vmap initial_seed manual_seed instruction_set
    supported_instruction_sets cached_host_bytes empty_host_cache clear_autocast_cache
    sparse_compressed_tensor sparse_coo_tensor sparse_csc_tensor sparse_csr_tensor
    are_deterministic_algorithms_enabled is_tensor is_storage is_grad_enabled
    is_inference_mode_enabled is_warn_always_enabled
"""


def public_ops(namespace):
    for name in getattr(namespace, "__all__", None) or dir(namespace):
        is_setting = name.startswith(("get_", "set_", "is_a", "is_det")) and namespace is torch
        is_op = name[0] != "_" and name not in NOT_OPS.split() and not is_setting
        if is_op and inspect.isroutine(op := getattr(namespace, name)):
            yield name, op


@pytest.mark.parametrize("namespace", NAMESPACES, ids=lambda namespace: namespace.__name__)
def test_every_public_op_is_seen_once_by_its_name(namespace):
    x = torch.ones(2).as_subclass(Answering)
    ops = dict(public_ops(namespace))
    assert len(ops) > 15
    for name, op in ops.items():
        seen.clear()
        assert (op(x), seen) == ("answer", [op]), name
        path = resolve_name(op).split(".")[1:]
        assert operator.attrgetter(".".join(path))(torch) is op
    assert set(ops.values()) <= {
        op for group in overrides.get_overridable_functions().values() for op in group
    }


def test_every_property_is_seen():
    x = torch.ones(2).as_subclass(Answering)
    for name in dir(torch.Tensor):
        member = getattr(torch.Tensor, name)
        if name[0] != "_" and inspect.isdatadescriptor(member):
            seen.clear()
            assert (getattr(x, name), names_seen()) == ("answer", [f"Tensor.{name}.__get__"])
            assert overrides.is_tensor_method_or_property(seen[0])


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("x + plain", "Tensor.add"),
        ("plain * x", "Tensor.mul"),
        ("2 + x", "Tensor.add"),
        ("2 - x", "Tensor.__rsub__"),
        ("x / 2", "Tensor.div"),
        ("2 ** x", "Tensor.__rpow__"),
        ("x @ plain", "Tensor.matmul"),
        ("x + np.ones(2)", "Tensor.__add__"),
        ("operator.imul(x, 2)", "Tensor.mul_"),
        ("x == 1", "Tensor.__eq__"),
        ("x < 1", "Tensor.lt"),
        ("-x", "Tensor.neg"),
        ("x[0]", "Tensor.__getitem__"),
        ("operator.setitem(plain, ..., x)", "Tensor.__setitem__"),
        ("x.T", "Tensor.T.__get__"),
        ("torch.cat([plain, x])", "cat"),
        ("torch.add(plain, plain, out=x)", "add"),
        ("torch.einsum('ij,jk', [plain, x])", "einsum"),
        ("F.softmax(x, 1)", "nn.functional.softmax"),
        ("F.mse_loss(plain, x)", "nn.functional.mse_loss"),
        ("torch.special.expit(x)", "special.expit"),
        ("x.unique()", "unique"),
    ],
)
def test_a_call_runs_its_hook_once_and_keeps_the_class(code, name):
    plain = torch.tensor([[1.0, 2.0], [3.0, 5.0]])
    names = {"torch": torch, "F": F, "np": np, "operator": operator}
    expected = eval(code, names | {"x": plain.clone(), "plain": plain.clone()})
    result = eval(code, names | {"x": plain.clone().as_subclass(Recording), "plain": plain.clone()})
    assert names_seen() == [name]
    if expected is not None:
        assert type(result) is Recording
        assert_equal(result.as_subclass(torch.Tensor), expected)


def test_conversions_and_containers_go_through_the_hook():
    x = torch.tensor([3]).as_subclass(Recording)
    assert (len(x), int(x), float(x), bool(x), x.tolist()) == (1, 3, 3.0, True, [3])
    assert repr(x) == "Recording([3])"
    assert [type(row) for row in x] == [Recording]
    assert [func.__name__ for func in seen] == (
        ["__len__", "__int__", "__float__", "__bool__", "tolist", "__repr__", "unbind"]
    )


def test_results_that_are_tuples_keep_their_type():
    result = torch.tensor([[1.0, 2.0]]).as_subclass(Recording).max(1)
    assert (type(result.values), type(result.indices)) == (Recording, Recording)


def test_gradients_flow_and_stay_the_same_objects():
    x = torch.ones(2).as_subclass(Recording).requires_grad_()
    (x * 3).sum().backward()
    assert x.grad is x.grad
    assert_equal(x.grad, [3, 3])


def test_an_object_that_is_no_tensor():
    duck, x = Duck(), torch.ones(1)
    assert torch.mean(duck, dim=1) == (torch.mean, (Duck,), (duck,), {"dim": 1})
    assert (x + duck)[0] is torch.Tensor.add
    assert (duck - x)[0] is torch.Tensor.__rsub__
    assert torch.stack([x, duck])[0] is torch.stack
    assert x[0, [duck]][0] is torch.Tensor.__getitem__


def test_python_ops_pass_defaults_by_name():
    duck = Duck()
    assert F.hardtanh(duck, 0)[2:] == ((duck,), {"min_val": 0, "max_val": 1.0, "inplace": False})
    assert nn.init.constant_(duck, 2)[2:] == ((), {"tensor": duck, "val": 2})


def test_subclasses_go_before_their_bases_and_a_refusal_passes_the_turn():
    order = []

    class Base:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            order.append(cls.__name__)
            return NotImplemented

    class Derived(Base):
        pass

    assert torch.cat([Base(), Derived(), Base(), Duck()])[1] == (Derived, Base, Duck)
    assert order == ["Derived", "Base"]
    with pytest.raises(TypeError, match=r"no implementation found for 'torch.add'.*Base"):
        torch.add(Base(), 1)


def test_an_operator_gives_an_unknown_operand_its_turn():
    class Other:
        def __radd__(self, tensor):
            return "reflected"

    x = torch.ones(1).as_subclass(Recording)
    assert x + Other() == "reflected"
    assert (x == "text") is False


def test_a_hook_that_is_added_or_removed_later_takes_effect():
    class Late(torch.Tensor):
        pass

    x = torch.ones(1).as_subclass(Late)
    assert type(x + 1) is Late
    Late.__torch_function__ = classmethod(lambda *args: "late")
    assert x + 1 == "late"
    Late.__torch_function__ = torch._C._disabled_torch_function_impl
    assert type(x + 1) is torch.Tensor


def test_modes_nest_and_see_factories():
    with Log() as outer, Log() as inner:
        x = torch.ones(2)
        F.softmax(x * 2, 0)
        torch.tensor([1]), torch.is_grad_enabled()
    x.sin()
    assert outer.names == inner.names == ["ones", "mul", "softmax", "tensor"]


def test_a_mode_goes_before_subclasses_and_survives_an_error():
    x = torch.ones(2).as_subclass(Recording)
    with Log() as mode:
        with pytest.raises(RuntimeError):
            x.view(3)
        x.sin()
    assert mode.names == [func.__name__ for func in seen] == ["view", "sin"]


def test_a_mode_belongs_to_its_thread():
    with Log() as mode:
        thread = threading.Thread(target=lambda: torch.ones(1) + 1)
        thread.start()
        thread.join()
    assert mode.names == []


def test_modes_and_autocast_work_together():
    x = torch.ones(2, 2)
    with torch.autocast("cpu"), Log() as mode:
        product = x @ x
    assert (mode.names, product.dtype) == (["matmul"], torch.bfloat16)


def test_switching_hooks_off():
    x = torch.ones(1).as_subclass(Recording)
    with Log() as mode:
        with torch._C.DisableTorchFunctionSubclass():
            assert type(x.sin()) is torch.Tensor
        with torch._C.DisableTorchFunction(), torch._C.DisableTorchFunctionSubclass():
            x.cos()
    assert (mode.names, seen) == (["sin"], [])


def test_a_function_of_the_user_can_be_overridden():
    @overrides.wrap_torch_function(lambda a, b: (a, b))
    def shifted(a, b):
        return a * b + 1

    class Looking(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            return overrides.redispatch_function(func, types, args, kwargs)

    x = torch.tensor([3.0])
    assert shifted(x, Duck())[0] is shifted
    assert not overrides.has_torch_function([x, nn.Parameter(x), 1])
    assert_equal(shifted(x.as_subclass(Looking), x), [10])
    assert seen == ["shifted", "mul"]


def test_a_subclass_stays_itself_as_a_parameter():
    layer = nn.Linear(2, 1)
    layer.weight = nn.Parameter(torch.ones(1, 2).as_subclass(Recording))
    assert type(layer.weight) is Recording
    assert isinstance(layer.weight, nn.Parameter)
    layer(torch.ones(2)).sum().backward()
    torch.optim.SGD(layer.parameters(), lr=0.5).step()
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert type(twin.weight) is Recording
        assert isinstance(twin.weight, nn.Parameter)
        assert twin.weight.tolist() == [[0.5, 0.5]]


def test_a_class_with_torch_dispatch_raises_only_where_that_would_run():
    class Wrapper(torch.Tensor):
        def __new__(cls, inner):
            made = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
            made.inner = inner
            return made

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func is torch.sum:
                return args[0].inner.sum()
            return super().__torch_function__(func, types, args, kwargs)

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            raise AssertionError

    x = Wrapper(torch.ones(2, 3))
    assert (x.shape, x.dim(), x.stride(), x.dtype, len(x)) == ((2, 3), 2, (3, 1), torch.float32, 2)
    assert torch.sum(x).item() == 6
    for code in ("x + 1", "x.T", "x[0]", "x.tolist()", "F.softmax(x, 0)", "torch.cat([x])"):
        with pytest.raises(NotImplementedError, match="__torch_dispatch__ of Wrapper"):
            eval(code)


def test_ops_written_in_python_still_look_like_functions():
    assert list(inspect.signature(F.softmax).parameters)[:2] == ["input", "dim"]
    assert pickle.loads(pickle.dumps(F.softmax)) is copy.deepcopy(F.softmax) is F.softmax
    assert overrides.get_testing_overrides()[F.softmax](1, dim=2) == -1
    assert torch.is_tensor in overrides.get_ignored_functions()


def test_an_optimizer_updates_a_parameter_through_its_hook():
    class Frozen(torch.nn.Parameter):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func is torch.Tensor.add_:
                args = args[0], args[1] * torch.tensor([1, 0])
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **(kwargs or {}))

    weights = Frozen(torch.ones(2)), torch.nn.Parameter(torch.ones(2))
    optimizer = torch.optim.SGD(weights, lr=0.25, momentum=0.5)
    for _ in range(2):
        optimizer.zero_grad()
        sum(weights).sum().backward()
        optimizer.step()
    assert [x.tolist() for x in weights] == [[0.375, 1], [0.375, 0.375]]


def test_a_mode_sees_attention_as_one_call():
    class Recording(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            calls.append(func)
            return func(*args, **(kwargs or {}))

    calls, layer, x = [], torch.nn.MultiheadAttention(4, 2, batch_first=True), torch.randn(2, 3, 4)
    with Recording():
        got = layer(x, x, x)
    torch.testing.assert_close(got, layer(x, x, x))
    assert F.multi_head_attention_forward in calls and F.linear not in calls
