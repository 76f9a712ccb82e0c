"""Ops that programs define: `library` and `torch.ops`."""

import copy
import gc
import pickle
from collections.abc import Sequence

import numpy as np
import pytest

import rushlight as torch
from helpers import assert_equal
from rushlight import Tensor, library
from rushlight.overrides import BaseTorchFunctionMode, resolve_name


def leaf(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


@pytest.fixture
def lib():
    with library._scoped_library("scoped", "DEF") as made:
        yield made


@pytest.fixture
def sine():
    @library.custom_op("tests::sine", mutates_args=())
    def sine(x: Tensor, scale: float = 1.0) -> Tensor:
        return torch.from_numpy(np.sin(x.numpy()) * scale)

    return sine


def differentiable(sine):
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.scale = inputs[1]

    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].cos() * ctx.scale, None

    sine.register_autograd(backward, setup_context=setup_context)
    return sine


def test_a_function_becomes_an_op(sine):
    x, packet = torch.tensor([0.5]), torch.ops.tests.sine
    for op in (sine, packet, packet.default):
        torch.testing.assert_close(op(x, scale=2), 2 * x.sin())
        assert pickle.loads(pickle.dumps(op)) is copy.deepcopy(op) is op
    assert str(packet.default._schema) == "tests::sine(Tensor x, float scale=1.0) -> Tensor"
    assert (str(packet), packet.overloads(), resolve_name(packet.default)) == (
        "tests.sine",
        ["default"],
        "tests.sine.default",
    )
    assert not hasattr(torch.ops.tests, "cosine")


def test_its_derivative_is_the_one_registered(sine):
    with pytest.raises(RuntimeError, match="register_autograd"):
        sine(leaf(1.0)).backward()
    differentiable(sine)
    assert torch.autograd.gradcheck(lambda x: sine(x, 3), leaf(0.3, 2.0))
    assert torch.autograd.gradgradcheck(sine, leaf(0.3, 2.0))
    x = torch.tensor([[0.1], [0.2]])
    torch.testing.assert_close(torch.vmap(torch.func.grad(lambda v: sine(v).sum()))(x), x.cos())


def test_lists_keywords_and_several_results():
    @library.custom_op("tests::scaled", mutates_args=())
    def scaled(xs: list[Tensor], shift: Tensor | None, *, by: int = 2) -> tuple[list[Tensor], int]:
        return [x * by for x in xs], len(xs)

    def setup_context(ctx, inputs, keyword_only_inputs, output):
        ctx.by = keyword_only_inputs["by"]

    def backward(ctx, grads, _):
        assert ctx.needs_input_grad == ([True, False], False)
        return [grad * ctx.by for grad in grads], None

    scaled.register_autograd(backward, setup_context=setup_context)
    x = leaf(1.0)
    (first, second), count = scaled((x, x.detach()), None, by=5)
    (first + second).backward()
    assert (count, x.grad.item()) == (2, 5)


def test_the_meta_device_runs_the_fake_kernel(sine):
    x = torch.empty(2, 3, device="meta", requires_grad=True)
    with pytest.raises(RuntimeError, match="register_fake"):
        sine(x)
    library.register_fake("tests::sine")(lambda x, scale=1.0: torch.empty_like(x))
    differentiable(sine)(x).sum().backward()
    assert (x.grad.shape, x.grad.is_meta) == ((2, 3), True)


def test_a_declared_write_is_seen_by_autograd():
    @library.custom_op("tests::clear", mutates_args=["x"])
    def clear(x: Tensor) -> None:
        x.numpy()[:] = 0

    factor = torch.ones(1)
    product = leaf(1.0) * factor
    assert clear(factor) is None
    assert_equal(factor, [0])
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        product.backward()
    with pytest.raises(RuntimeError, match="non-functional"):
        clear.register_autograd(print)


def test_a_kernel_for_one_device_and_autocast(sine):
    sine.register_kernel("cpu", lambda x, scale=1.0: x + 1)
    x = torch.zeros(1)
    with sine.set_kernel_enabled("cpu", False):
        assert sine(x).item() == 0
    sine.register_autocast("cpu", torch.float16)
    with torch.autocast("cpu"):
        assert_equal(sine(x), [1], torch.float16)


def test_hooks_see_the_op_once(sine):
    seen = []

    class Log(BaseTorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    class Tagged(Tensor):
        pass

    x = torch.ones(1).as_subclass(Tagged)
    with Log():
        result = sine(x)
    assert (seen, type(result)) == ([torch.ops.tests.sine.default], Tagged)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("sine(1)", "type 'Tensor' for argument 'x', not int"),
        ("sine(x, 'a')", "type 'float'"),
        ("sine()", "missing value for argument 'x'"),
        ("sine(x, 1, 2)", "at most 2"),
        ("sine(x, x=x)", "multiple values"),
        ("sine(x, size=1)", "unexpected keyword"),
    ],
)
def test_wrong_calls(sine, call, words):
    with pytest.raises(RuntimeError, match=words):
        eval(call, {"sine": sine, "x": torch.ones(1)})


def test_wrong_definitions():
    def view(x: Tensor) -> Tensor:
        return x[0]

    def unsupported(x: dict) -> Tensor: ...

    with pytest.raises(RuntimeError, match="may not alias"):
        library.custom_op("tests::view", view, mutates_args=())(torch.ones(1))
    for function, written, words in [
        (lambda x: x, (), "x must have a type annotation"),
        (unsupported, (), "unsupported type"),
        (view, ["y"], "not tensor parameters"),
    ]:
        with pytest.raises(ValueError, match=words):
            library.custom_op("tests::wrong", function, mutates_args=written)


def test_a_schema_from_annotations():
    def op(
        o: "Tensor | None", s: Sequence[int], c: str = "x, y", *, d: torch.dtype = torch.half
    ) -> tuple[Tensor, int]: ...

    assert library.infer_schema(op, mutates_args=["o"], op_name="op") == (
        'op(Tensor(a0!)? o, SymInt[] s, str c="x, y", *, ScalarType d=float16) -> (Tensor, SymInt)'
    )
    defined = library.custom_op("tests::op", op, mutates_args=["o"])._opoverload._schema
    assert [x.default_value for x in defined.arguments[2:]] == ["x, y", torch.half]


def test_a_library_defines_overloads_and_passes_no_trailing_defaults(lib):
    assert lib.define("f(Tensor x, int[2] k=1, Scalar s=2) -> Tensor") == "f"
    lib.define("f.text(str name) -> int", tags=torch.Tag.pointwise)
    given, x = [], leaf(1.0)
    with pytest.raises(NotImplementedError, match="no kernel"):
        torch.ops.scoped.f(x)
    lib.impl("f", lambda x, *rest: given.append(rest) or x * 2, "CPU")
    library.impl(lib, "f.text")(len)
    torch.ops.scoped.f(x).backward()
    torch.ops.scoped.f(x, 3, s=2), torch.ops.scoped.f(x, s=4)
    assert given == [(), ([3, 3],), ([1, 1], 4)]
    assert (x.grad.item(), torch.ops.scoped.f("four")) == (2, 4)
    with pytest.raises(RuntimeError, match="defined already"):
        lib.define("f(Tensor x) -> Tensor")
    with pytest.raises(RuntimeError, match="cannot read 'Tenser x'"):
        lib.define("g(Tenser x) -> Tensor")


def test_an_autograd_kernel_calls_the_op_below_it(lib):
    class Reversed(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            with torch._C._AutoDispatchBelowAutograd():
                return torch.ops.scoped.copy(x)

        @staticmethod
        def backward(ctx, grad):
            return -grad

    library.define("scoped::copy", "(Tensor x) -> Tensor", lib=lib)
    library.impl("scoped::copy", "default", torch.clone, lib=lib)
    lib.impl("copy", Reversed.apply, "Autograd")
    x = leaf(1.0)
    torch.ops.scoped.copy(x).backward()
    assert x.grad.item() == -1


def test_ops_last_as_long_as_their_library():
    lib = library.Library("passing", "DEF")
    lib.define("f() -> ()")
    with pytest.raises(RuntimeError, match="FRAGMENT"):
        library.Library("passing", "DEF")
    del lib
    gc.collect()
    assert not hasattr(torch.ops.passing, "f")


def test_aten_holds_the_public_ops():
    aten, x = torch.ops.aten, torch.tensor([[1.0, 2.0]])
    assert_equal(aten.add.Tensor(x, x), [[2, 4]])
    assert_equal(aten.sum.dim_IntList(x, [1]), [3])
    assert aten.view(x, [2]).shape == aten.linalg_norm.default(x, 2, [0]).shape == (2,)
    assert aten.add.Tensor is aten.add.Tensor
    assert not hasattr(aten, "manual_seed_all")
    with pytest.raises(NotImplementedError, match="built in"):
        library.Library("aten", "IMPL").impl("add.Tensor", print, "CPU")
    with pytest.raises(OSError, match="compiled against PyTorch"):
        torch.ops.load_library("extension.so")


def test_opcheck(sine, lib):
    differentiable(sine).register_fake(lambda x, scale=1.0: x.new_empty(2))
    assert set(library.opcheck(sine, (leaf(1.0, 2.0),)).values()) == {"SUCCESS"}
    with pytest.raises(Exception, match="test_faketensor failed"):
        library.opcheck(sine, (leaf(1.0),))
    library.define(lib, "sly(Tensor x) -> Tensor")(lambda x: x.zero_().clone())
    with pytest.raises(Exception, match="x is not defined as mutable"):
        library.opcheck(torch.ops.scoped.sly, (torch.ones(1),))
