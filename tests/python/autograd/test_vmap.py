"""`vmap` gives what a loop does, in one run of the function wherever it can."""

import threading

import pytest

import rushlight as torch
from rushlight import func, nn
from rushlight.autograd import Function
from rushlight.nn import functional as F
from rushlight.testing import assert_close
from rushlight.utils import _pytree
from rushlight.utils.checkpoint import checkpoint

pytestmark = pytest.mark.once


def looped(function):
    return lambda *rows: torch.stack([function(*row) for row in zip(*rows, strict=True)])


class Counted:
    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, *args):
        self.calls += 1
        return self.function(*args)


def filled(x):
    out = x.new_zeros(3, 4)
    out[1] = x[0]
    out[:, 2].add_(x[:, 1])
    return out


BATCHED = {
    "writes": filled,
    "own index": lambda x: x[x[:, 0].argmax()],
    "gather": lambda x: x.gather(1, x.argsort(1)),
    "product with shared": lambda x: torch.ones(2, 3, device=x.device) @ x @ x[0],
    "scan": lambda x: x.cumsum(0).softmax(-1),
    "agreed branch": lambda x: x.sin() if x.abs().sum() > 0 else x,
    "mask of one size": lambda x: x[x == x.amax(1, keepdim=True)],
    "pool": lambda x: F.max_pool2d(x[None], 2),
    "convolution": lambda x: F.conv1d(x[None], x[:2, :3, None]),
    "norm": lambda x: F.layer_norm(x, [4], x[0]),
    "complex at odd offset": lambda x: torch.view_as_complex(
        x.flatten()[:7].clone()[2:6].view(2, 2)
    ).abs(),
    "constant": lambda x: torch.ones(2, device=x.device),
}


@pytest.mark.parametrize("name", BATCHED)
def test_one_run_gives_the_values_and_gradients_of_a_loop(name, device):
    x = torch.randn(5, 3, 4, device=device, requires_grad=True)
    function = Counted(BATCHED[name])
    got, want = func.vmap(function)(x), looped(BATCHED[name])(x)
    assert function.calls == 1
    assert_close(got, want)
    if want.requires_grad:
        weights = torch.randn_like(want)
        assert_close(*(torch.autograd.grad(y, x, weights) for y in (got, want)))


LOOPING = {
    "branch": lambda x: x * 2 if x[0] > 0 else x.exp(),
    "item": lambda x: x * x[1].item(),
    "numpy": lambda x: x + torch.from_numpy(x.detach().numpy() ** 2),
    "mask": lambda x: x[x > 0].sum(),
    "list": lambda x: x * max(x.tolist()),
}


@pytest.mark.parametrize("name", LOOPING)
@pytest.mark.parametrize("chunk_size", [None, 2])
def test_a_function_that_needs_values_runs_once_for_each_slice(name, chunk_size):
    x = torch.tensor([[1.0, 2, 3], [-1, -2, 5], [2, -3, -4], [-7, 1, 1]], requires_grad=True)
    function = Counted(LOOPING[name])
    got, want = func.vmap(function, chunk_size=chunk_size)(x), looped(LOOPING[name])(x)
    assert function.calls == len(x)
    assert_close(got, want)
    assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (got, want)))


def test_nested_levels_loop_only_where_they_differ():
    signs = torch.tensor([1.0, -1, 1])[:, None].expand(3, 4)
    function = Counted(lambda sign, x: x if sign > 0 else -x)
    x = torch.randn(3, 4)
    assert_close(func.vmap(func.vmap(function))(signs, x), signs * x)
    assert function.calls == 3


@pytest.mark.parametrize("branches", [False, True])
@pytest.mark.parametrize("dim", [0, 1])
def test_a_write_to_an_argument_happens_once(branches, dim):
    def bump(x):
        x.add_(1)
        return x.sum() if branches and x[0] > 2 else x[0]

    x = torch.arange(9.0).view(3, 3)
    func.vmap(bump, dim)(x)
    assert x.flatten().tolist() == list(range(1, 10))


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize(
    "function",
    [
        lambda row, whole: (row.add_(1), whole.sum())[1],
        lambda row, whole: (row.zero_(), whole.fill_(9), row)[2],
        lambda row, whole: (whole.mul_(2), row + 0)[1],
    ],
)
def test_writes_under_two_names_are_refused(function, dim):
    x = torch.ones(2, 2)
    with pytest.raises(RuntimeError, match="clone"):
        func.vmap(function, (dim, None))(x, x)


def test_slices_that_loop_are_joined_by_key():
    x = torch.tensor([1.0, -2])
    found = func.vmap(lambda v: {"a": v, "b": v * 0} if v > 0 else {"b": v * 0, "a": v})(x)
    assert found["a"].equal(x) and not found["b"].any()
    with pytest.raises(ValueError, match="other keys"):
        func.vmap(lambda v: {"a": v} if v > 0 else {"b": v})(x)


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("branches", [False, True])
def test_a_checkpoint_repeats_its_draws(use_reentrant, branches):
    def function(row):
        y = checkpoint(lambda z: F.dropout(F.dropout(z)), row, use_reentrant=use_reentrant)
        return y + 0 if branches and row[0] > 1 else y

    x = torch.tensor([[1.0] * 16, [2.0] * 16], requires_grad=True)
    y = func.vmap(function, randomness="different")(x)
    y.sum().backward()
    assert x.grad.equal(y / x)


@pytest.mark.parametrize(
    "look_up",
    [
        lambda table, rows: F.embedding(rows, table, sparse=True),
        lambda table, rows: table[rows],
        lambda table, rows: table[:, rows[0]],
        lambda table, rows: table.index_select(1, rows),
    ],
)
def test_look_ups_in_a_shared_table(look_up):
    table, rows = torch.randn(5, 4, requires_grad=True), torch.randint(4, (2, 3, 6))
    got, want = (
        torch.autograd.grad(over(over(lambda own: look_up(table, own)))(rows).sin().sum(), table)[0]
        for over in (func.vmap, looped)
    )
    assert got.layout is want.layout
    assert_close(got.to_dense(), want.to_dense())


def test_an_empty_batch_fails_no_check():
    assert func.vmap(torch.linalg.inv)(torch.zeros(0, 2, 2)).shape == (0, 2, 2)


def test_writes_to_outside_tensors_happen_in_order():
    total, weight = torch.zeros(2), torch.ones(2, requires_grad=True)
    x = torch.arange(6.0).view(3, 2)
    func.vmap(lambda row: total.mul_(2).add_(row))(x)
    assert total.tolist() == [8, 15]
    func.vmap(lambda row: (row * weight).sum().backward() or row)(x)
    assert weight.grad.tolist() == [6, 9]


def test_an_error_belongs_to_its_slice():
    def pick(index):
        try:
            return torch.arange(3.0)[index]
        except IndexError:
            return torch.tensor(-1.0)

    assert func.vmap(pick)(torch.tensor([2, 7, 0])).tolist() == [2, -1, 0]


def test_a_tensor_that_escapes_is_refused():
    kept = []
    func.vmap(lambda x: kept.append(x + 1) or x)(torch.randn(2, 3))
    for use in (torch.sum, str, torch.ones(3).add, torch.ones(3).copy_, torch.Tensor.numpy):
        with pytest.raises(RuntimeError, match="escaped"):
            use(kept[0])


@pytest.mark.parametrize("written", ["argument", "result"])
def test_a_later_write_to_what_backward_needs_is_noticed(written):
    x = torch.randn(2, 3, requires_grad=True).clone()
    y = func.vmap(torch.sin if written == "argument" else torch.exp)(x)
    (x if written == "argument" else y).mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


def test_shared_weights_get_the_sum_over_slices(device):
    model = nn.Sequential(nn.Conv1d(2, 3, 2), nn.Tanh(), nn.Linear(3, 4)).to(device)
    mixer = torch.randn(5, 3, device=device, requires_grad=True)
    leaves, x = [mixer, *model.parameters()], torch.randn(3, 2, 2, 4, device=device)
    results = []
    for over in (func.vmap, looped):
        y = over(over(lambda row: (mixer * 2) @ model(row)))(x)
        slopes = torch.autograd.grad(y.sin().sum(), leaves, create_graph=True)
        results.append(
            [*slopes, *torch.autograd.grad(sum(g.square().sum() for g in slopes), leaves)]
        )
    assert_close(*results, rtol=1e-4, atol=1e-4)


class InNumpy(Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x, scale)
        return x * scale

    @staticmethod
    def backward(ctx, grad):
        return tuple(
            torch.from_numpy(grad.numpy() * x.detach().numpy()) for x in ctx.saved_tensors[::-1]
        )


@pytest.mark.parametrize(
    "function",
    [
        InNumpy.apply,
        lambda x, w: checkpoint(lambda row: (row * w).sin(), x, use_reentrant=True),
        lambda x, w: checkpoint(lambda row: (row * w.exp()).sin(), x, use_reentrant=False),
    ],
)
def test_backward_that_runs_the_programs_code_after_vmap_has_ended(function):
    x, weight = torch.randn(2, 3, 4), torch.randn(4)
    results = []
    for over in (func.vmap, looped):
        own, shared = x.clone().requires_grad_(), weight.clone().requires_grad_()
        over(over(lambda row, w=shared: function(row, w)))(own).square().sum().backward()
        results.append([own.grad, shared.grad])
    assert_close(*results)


def test_jacobians_of_fused_layers_and_checkpoints():
    layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, batch_first=True)
    memory = nn.LSTM(4, 3)

    def function(x):
        return memory(checkpoint(layer, x, use_reentrant=False))[0]

    x = torch.randn(1, 3, 4)
    assert_close(func.jacrev(function)(x), torch.autograd.functional.jacobian(function, x))


def test_a_functions_own_rule_gets_the_whole_batch():
    seen = []

    class Doubled(Function):
        forward = staticmethod(lambda x, y: x * 2 + y)
        setup_context = staticmethod(lambda ctx, inputs, output: None)

        @staticmethod
        def vmap(info, in_dims, x, y):
            seen.append((info.batch_size, in_dims, x.shape))
            return Doubled.apply(x, y), 0

    x = torch.randn(2, 3, 4)
    assert_close(func.vmap(func.vmap(lambda row: Doubled.apply(row, torch.ones(4))))(x), x * 2 + 1)
    assert seen == [(3, (0, None), (3, 4)), (2, (0, None), (2, 3, 4))]


def test_different_draws_are_those_of_one_larger_draw():
    torch.manual_seed(1)
    got = func.vmap(lambda x: x + torch.randn(6), randomness="different")(torch.zeros(4))
    torch.manual_seed(1)
    assert got.equal(torch.randn(4, 6))
    own = torch.Generator()
    same = func.vmap(lambda x: x + torch.rand(3, generator=own), randomness="same")(torch.zeros(2))
    assert same[0].equal(same[1])


def test_registered_containers_are_mapped():
    class Pair:
        def __init__(self, *items):
            self.items = items

    _pytree.register_pytree_node(Pair, lambda p: (p.items, None), lambda items, _: Pair(*items))
    x = torch.randn(3, 2)
    swapped = func.vmap(lambda pair: Pair(*pair.items[::-1]))(Pair(x, 2 * x))
    assert_close(swapped.items, (2 * x, x))


def test_other_threads_and_later_ops_are_not_batched():
    found = []

    def fail(x):
        thread = threading.Thread(target=lambda: found.append(torch.rand(2).shape))
        thread.start()
        thread.join()
        raise KeyError

    with pytest.raises(KeyError):
        func.vmap(fail)(torch.ones(3))
    assert found == [torch.rand(2).shape]


def test_shapes_alone():
    x = torch.empty(5, 3, 3, device="meta")
    assert func.vmap(lambda a: torch.linalg.inv(a) @ a[0])(x).shape == (5, 3)


def test_rearrange():
    x = torch.arange(24).view(2, 3, 4)
    assert func.rearrange(x, "b ... (h d) -> h (b d) 1 ...", h=2).equal(
        x.view(2, 3, 2, 2).permute(2, 0, 3, 1).reshape(2, 4, 1, 3)
    )
    with pytest.raises(ValueError, match="cannot split"):
        func.rearrange(x, "a b (c d) -> a b c d")


class Shaped:
    """A container whose first `ndim` dimensions are its own."""

    _add_batch_dim = None

    def __init__(self, values, shape):
        self.values, self.shape, self.ndim = values, torch.Size(shape), len(shape)

    def __getitem__(self, index):
        return Shaped(self.values[index], torch.empty(self.shape)[index].shape)

    def unsqueeze(self, dim):
        dim %= self.ndim + 1
        return Shaped(self.values.unsqueeze(dim), (*self.shape[:dim], 1, *self.shape[dim:]))

    def expand(self, *shape):
        return Shaped(self.values.expand(*shape, *self.values.shape[self.ndim :]), shape)


def test_a_container_with_a_shape_is_mapped_along_that():
    from rushlight.utils import _pytree

    _pytree.register_pytree_node(
        Shaped, lambda x: ([x.values], x.shape), lambda parts, shape: Shaped(*parts, shape)
    )
    values = torch.arange(24.0).view(3, 4, 2)
    double = func.vmap(lambda x: Shaped(x.values * 2, x.shape), in_dims=-1)
    result = double(Shaped(values, (3, 4)))
    assert result.shape == (4, 3) and torch.equal(result.values, values.transpose(0, 1) * 2)
    with pytest.raises(NotImplementedError, match="do not have its dimensions"):
        double(Shaped(values, (5, 3)))
    _pytree._deregister_pytree_node(Shaped)


@pytest.mark.parametrize("branches", [False, True])
def test_a_checkpoint_may_hold_a_whole_vmap(branches):
    def inner(row):
        return row.sin() * row if branches and row[0] > 1 else row.exp()

    def outer(x):
        return func.vmap(inner)(x.cos() * 3).tanh()

    x = torch.arange(6.0).view(3, 2).requires_grad_()
    (found,) = torch.autograd.grad(checkpoint(outer, x, use_reentrant=False).sum(), x)
    assert found.equal(torch.autograd.grad(outer(x).sum(), x)[0])
