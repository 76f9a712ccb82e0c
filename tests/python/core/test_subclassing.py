"""Tensor as a Python class: subclasses, identity, attributes and collection."""

import gc
import inspect
import weakref

import rushlight as torch
from helpers import assert_equal, shares_memory


class Tagged(torch.Tensor):
    def doubled(self):
        return self * 2


def test_the_base_type_and_metaclass():
    assert torch._C._TensorBase is torch._C.TensorBase
    assert torch.Tensor.__bases__ == (torch._C._TensorBase,)
    assert type(torch.Tensor) is torch._C._TensorMeta
    assert torch._C._TensorBase.add(torch.ones(1), 2).item() == 3


def test_a_metaclass_may_extend_the_tensor_metaclass():
    class Meta(torch._C._TensorMeta):
        def __instancecheck__(cls, instance):
            return getattr(instance, "marked", False)

    class Marked(torch.Tensor, metaclass=Meta):
        pass

    x = torch.ones(1)
    assert not isinstance(x, Marked)
    x.marked = True
    assert isinstance(x, Marked)


def test_results_keep_the_subclass():
    x, plain = Tagged([1, 2]), torch.ones(2)
    assert_equal(x.doubled(), [2, 4], torch.float32)
    results = [x.doubled(), plain + x, x[0], torch.sin(x), torch.cat([plain, x]), x.split(1)[0]]
    assert {type(result) for result in results} == {Tagged}
    assert torch.is_tensor(x)
    assert repr(x) == "Tagged([1., 2.])"


def test_as_subclass_shares_memory_and_history():
    leaf = torch.ones(2, requires_grad=True)
    tagged = leaf.as_subclass(Tagged)
    assert shares_memory(tagged, leaf)
    tagged.doubled().sum().backward()
    assert_equal(leaf.grad, [2, 2])


def test_a_subclass_with_its_own_constructor():
    class Weight(torch.Tensor):
        def __new__(cls, data, label):
            return torch.Tensor._make_subclass(cls, data, True)

        def __init__(self, data, label):
            self.label = label

    weight = Weight(torch.ones(2), "bias")
    (weight * 3).sum().backward()
    assert (type(weight), weight.label, weight.is_leaf) == (Weight, "bias", True)
    assert_equal(weight.grad, [3, 3])


def test_an_override_can_call_the_original():
    class Offset(torch.Tensor):
        def __add__(self, other):
            return super().__add__(other).sub(100)

    assert (Offset([1]) + 1).item() == -98


def test_unknown_operands_get_their_turn():
    class Other:
        def __radd__(self, tensor):
            return "reflected"

    assert torch.ones(1) + Other() == "reflected"
    assert (torch.ones(1) == Other()) is False


def test_a_tensor_held_only_by_the_library_keeps_its_python_side():
    x = torch.ones(2, requires_grad=True)
    x.grad = Tagged([0, 0])
    x.grad.note = "kept"
    assert (type(x.grad), x.grad.note) == (Tagged, "kept")


def test_a_tensor_is_freed_with_its_last_reference():
    x = torch.ones(2, requires_grad=True).exp()
    watcher = weakref.ref(x)
    assert watcher() is x
    del x
    assert watcher() is None


def test_cycles_through_attributes_and_grad_are_collected():
    x = torch.ones(2, requires_grad=True)
    x.grad = torch.ones(2)
    x.grad.owner = x
    watcher = weakref.ref(x)
    del x
    gc.collect()
    assert watcher() is None


def test_ops_describe_themselves():
    assert torch.add.__name__ == "add"
    assert "alpha" in torch.add.__doc__
    assert inspect.isroutine(torch.Tensor.add)
