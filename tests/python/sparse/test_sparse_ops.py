"""Each op on a sparse tensor gives what it does on the dense one, with the same gradients."""

import pytest

import rushlight as torch
from rushlight import func, sparse
from rushlight.nn import functional as F
from rushlight.testing import assert_close

LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]
INDICES = [[2, 0, 3, 0, 2, 3], [1, 4, 0, 4, 2, 3]]  # out of order, with a repeat and an empty row


def matrix(values, layout=torch.sparse_coo):
    return torch.sparse_coo_tensor(INDICES, values, (4, 5)).to_sparse(layout=layout)


def constant(*shape, like):
    steps = torch.arange(float(torch.Size(shape).numel()), device=like.device)
    return (steps.sin() + 2).view(shape).to(like.dtype)


OPS = {
    "scale": lambda x: -(x * 3) / 2,
    "keeps zero": lambda x: x.abs().log1p().tanh() ** 2,
    "sum of two": lambda x: (
        x + x.t().index_select(0, torch.tensor([1, 1, 0, 4, 3], device=x.device)).t() - x * 3
    ),
    "plus dense": lambda x: constant(4, 5, like=x) - x,
    "times dense": lambda x: constant(4, 1, like=x) * x * constant(5, like=x),
    "times itself": lambda x: x * x,
    "in place": lambda x: x.clone().mul_(2).add_(x).div_(3),
    "sum": lambda x: x.sum(),
    "sum of rows": lambda x: x.sum(1, keepdim=True),
    "sum of columns": lambda x: x.sum(0),
    "norm": lambda x: x.norm(),
    "product": lambda x: x @ constant(5, 3, like=x),
    "product from the left": lambda x: constant(2, 3, 4, like=x) @ x,
    "vector": lambda x: x @ constant(5, like=x),
    "stack of dense": lambda x: x @ constant(2, 5, 3, like=x),
    "sparse product": lambda x: x @ x.t(),
    "addmm": lambda x: torch.addmm(constant(3, like=x), x, constant(5, 3, like=x), beta=2, alpha=3),
    "bmm": lambda x: torch.stack([x, x * 2]).bmm(constant(2, 5, 3, like=x)),
    "linear": lambda x: F.linear(constant(2, 5, like=x), x, constant(4, like=x)),
    "cat": lambda x: torch.cat([x, x * 2], 1),
    "subscript": lambda x: x[2, 1:],
    "element": lambda x: x[0, 4],
    "permute": lambda x: x.unsqueeze(1).permute(2, 0, 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", OPS)
def test_values_and_derivatives_are_the_dense_ones(name, layout, device):
    values = torch.randn(6, device=device)

    def of_sparse(values):
        return OPS[name](matrix(values, layout)).to_dense()

    def of_dense(values):
        return OPS[name](matrix(values).to_dense())

    transforms = [lambda f: f, lambda f: func.grad(lambda x: f(x).sin().sum())]
    if device == "cpu":
        transforms += [func.jacrev, func.jacfwd, func.hessian]
    for transform in transforms:
        assert_close(
            transform(of_sparse)(values), transform(of_dense)(values), rtol=1e-4, atol=1e-4
        )


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float64, torch.bfloat16, torch.complex128, torch.int64]
)
@pytest.mark.parametrize("width", [0, 1, 7, 16, 17, 40, 63, 100, 150])
def test_products_of_long_and_short_rows(dtype, width):
    dense = torch.randint(-2, 3, (40, 1500)) * (torch.rand(40, 1500) < torch.rand(40, 1) ** 4)
    left, right = torch.randint(-2, 3, (40, width)), torch.randint(-2, 3, (1500, width))
    x = dense.to(dtype).to_sparse_csr()
    assert (x @ right.to(dtype)).equal((dense @ right).to(dtype))
    assert (x.t() @ left.to(dtype)).equal((dense.T @ left).to(dtype))
    sampled = sparse.sampled_addmm(x, left.to(dtype), right.T.to(dtype), beta=0)
    assert sampled.to_dense().equal((left @ right.T * (dense != 0)).to(dtype))


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_products_have_derivatives_of_every_order(dtype):
    def function(values, left, right):
        return sparse.mm(sparse.sampled_addmm(matrix(values), left, right, alpha=2), right.T)

    inputs = [
        torch.randn(shape, dtype=dtype, requires_grad=True) for shape in ([6], [4, 2], [2, 5])
    ]
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("dim", [0, 1])
def test_softmax_takes_missing_entries_as_minus_infinity(dim):
    x = matrix(torch.randn(6) * 100)
    dense = x.to_dense()
    want = dense.masked_fill(dense == 0, -torch.inf).softmax(dim).nan_to_num()
    assert_close(sparse.softmax(x, dim).to_dense(), want)


def test_rows_can_be_combined_in_other_ways():
    x, dense = matrix(torch.arange(1.0, 7), torch.sparse_csr), torch.arange(5.0)[:, None] - 3
    assert sparse.mm(x, dense, "amax").flatten().tolist() == [6, 0, -2, 0]
    assert sparse.mm(x, dense, "mean").flatten().tolist() == [6, 0, -3.5, -4.5]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_leaf_has_the_gradient_that_pytorch_gives_it(layout):
    x, dense = matrix(torch.randn(6), layout).requires_grad_(), torch.randn(5, 2)
    whole = torch.ones(4, 2) @ dense.T
    for _ in range(2):
        sparse.mm(x, dense).sum().backward()
    assert x.grad.layout is layout
    assert_close(x.grad.to_dense(), 2 * whole * (x.to_dense() != 0))
    assert_close(torch.autograd.grad((x @ dense).sum(), x)[0], whole)


def test_a_dense_gradient_reaches_what_was_made_sparse():
    weight, dense = torch.zeros(2, 3, requires_grad=True), torch.randn(2, 4)
    (
        (weight.to_sparse().clone().to_sparse_csr().t() * 2).double() @ dense.double()
    ).sum().backward()
    assert_close(weight.grad, 2 * dense.sum(1, keepdim=True).expand(2, 3))


def test_no_dense_gradient_is_made_unless_it_is_asked_for():
    size = 10**6
    x = torch.sparse_coo_tensor([[5], [7]], [2.0], (size, size), requires_grad=True)
    dense = torch.ones(size, 1, requires_grad=True)
    assert torch.autograd.grad((x @ dense).sum(), dense)[0][7] == 2


def test_an_in_place_op_leaves_other_tensors_alone():
    values = torch.ones(6)
    x = matrix(values)
    x.t().mul_(10)
    assert values.sum() == x.sum() == 6
    total = torch.eye(2).to_sparse()
    func.vmap(lambda v: (total.add_(torch.eye(2).to_sparse() * v), v)[1])(torch.tensor([1.0, 2]))
    assert torch.as_tensor(total).to_dense().tolist() == [[4, 0], [0, 4]]


def test_products_follow_autocast():
    with torch.autocast("cpu"):
        assert (
            matrix(torch.ones(6)) @ F.linear(torch.ones(5, 2), torch.ones(2, 2))
        ).dtype is torch.bfloat16


@pytest.mark.parametrize(
    ("shape", "places", "dim"), [((4, 3), (2, 3), 0), ((4, 3), (4, 5), -1), ((), (), 0)]
)
def test_gather_can_give_a_sparse_gradient(shape, places, dim):
    x, index = torch.randn(shape, requires_grad=True), torch.randint(3 if shape else 1, places)
    got, want = (
        torch.autograd.grad(x.gather(dim, index, sparse_grad=s).exp().sum(), x)[0]
        for s in (True, False)
    )
    assert got.is_sparse
    assert_close(got.to_dense(), want)


def test_gradcheck_takes_sparse_inputs():
    x = matrix(torch.randn(6, dtype=torch.float64)).requires_grad_()
    assert torch.autograd.gradcheck(torch.Tensor.to_dense, x, masked=True)
    assert not torch.autograd.gradcheck(torch.Tensor.to_dense, x, raise_exception=False)


def test_segments_are_reduced():
    data, lengths = torch.tensor([1.0, 5, 2, 4]), torch.tensor([2, 0, 2])
    assert torch.segment_reduce(data, "max", lengths=lengths).tolist() == [5, -torch.inf, 4]
    assert torch.segment_reduce(
        data, "mean", offsets=torch.tensor([1, 1, 3]), initial=0
    ).tolist() == [0, 3.5]
    with pytest.raises(RuntimeError, match="cover the size 4"):
        torch.segment_reduce(data, "sum", lengths=lengths[:2])


def test_vmap_over_values_and_over_the_dense_operand():
    values, dense = torch.randn(3, 6), torch.randn(3, 5, requires_grad=True)
    got = func.vmap(lambda v, x: matrix(v) @ x)(values, dense)
    assert_close(
        got, torch.stack([matrix(v).to_dense() @ x for v, x in zip(values, dense, strict=True)])
    )
    shared = values[0].clone().requires_grad_()
    func.vmap(lambda x: matrix(shared) @ x)(dense).sum().backward()
    assert_close(shared.grad, dense.detach().sum(0)[INDICES[1]])


@pytest.mark.parametrize(
    "op",
    [
        torch.exp,
        torch.mean,
        torch.flatten,
        torch.ones_like,
        lambda x: x + 1,
        lambda x: x**0,
        lambda x: x == x,
    ],
)
def test_an_op_that_would_be_dense_says_so(op):
    with pytest.raises(RuntimeError, match="to_dense"):
        op(matrix(torch.ones(6)))


def test_no_dense_op_can_read_one_even_with_its_hook_off():
    x = matrix(torch.ones(6))
    for op in (torch.exp, torch.ones(4, 5).mul, torch.ones(4, 5).copy_, torch.Tensor.tolist):
        with pytest.raises(RuntimeError, match="no sparse form"), torch._C.DisableTorchFunction():
            op(x)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_pass_from_a_sparse_root_runs_hooks_and_gives_a_dense_leaf_a_dense_gradient(layout):
    leaf, weights = torch.eye(3, requires_grad=True), (torch.eye(3) * 5).to_sparse(layout=layout)
    root = leaf.to_sparse(layout=layout)
    root.register_hook(lambda grad: grad * 2)
    (grad,) = torch.autograd.grad(root, leaf, weights, retain_graph=True)
    assert_close(grad, torch.eye(3) * 10)
    root.backward(weights)
    assert_close(leaf.grad, torch.eye(3) * 10)


def test_a_pass_from_a_subclass_with_a_hook_goes_through_sparse_ops():
    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return super().__torch_function__(func, types, args, kwargs)

    leaf = torch.eye(3, requires_grad=True)
    product = sparse.mm((leaf.to_sparse() * 3).t(), torch.ones(3, 2))
    product.as_subclass(Watched).sum().backward()
    assert_close(leaf.grad.as_subclass(torch.Tensor), torch.eye(3) * 6)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_assert_close_compares_entries(layout):
    x = matrix(torch.arange(1.0, 7), layout)
    assert_close(x, x.to_dense().to_sparse(layout=layout))
    assert_close(x, x.to_dense(), check_layout=False)
    with pytest.raises(AssertionError, match="not close"):
        assert_close(x, x * 2)
    with pytest.raises(AssertionError, match="different places"):
        assert_close(x, torch.ones(4, 5).to_sparse(layout=layout))


def test_sums_and_masks_give_a_leaf_a_gradient_beyond_its_entries():
    leaf, weights = torch.eye(2).to_sparse().requires_grad_(), torch.tensor([2.0, 3.0])
    (grad,) = torch.autograd.grad(leaf.sum(0).to_dense() @ weights, leaf)
    assert_close(grad, weights.expand(2, 2))
    mask = torch.tensor([[0.0, 1.0], [0.0, 1.0]])
    (grad,) = torch.autograd.grad(leaf.sparse_mask(mask.to_sparse()).sum(), leaf)
    assert_close(grad.to_dense(), mask)


def test_the_constructors_that_older_optimizers_use():
    x = matrix(torch.arange(1.0, 7))
    assert_close(x.new(x._indices(), x._values(), x.shape), x)
    assert_close(x.new().resize_as_(x) + x, x)
    rows = torch.ones(4, 5).to_sparse(1)
    assert_close(torch.zeros(4, 5, layout=torch.sparse_coo) + rows, rows)
    with pytest.raises(RuntimeError, match="cannot set is_coalesced"):
        torch.sparse_coo_tensor(INDICES, x._values(), is_coalesced=True, check_invariants=True)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("estimate", [torch.svd_lowrank, torch.pca_lowrank])
def test_low_rank_estimates_are_the_dense_ones(estimate, layout):
    wide = matrix(torch.arange(1.0, 7, dtype=torch.float64), layout)
    for x in (wide, wide.t()):
        results = []
        for given in (x, x.to_dense()):
            torch.manual_seed(0)
            U, S, V = estimate(given, q=2)
            results.append(U * S @ V.T)
        assert_close(*results)


def test_its_methods_can_be_reached_through_tensor():
    x = matrix(torch.ones(6), torch.sparse_csr)
    assert_close(torch.Tensor.crow_indices(x), x.crow_indices())
    assert torch.Tensor.sparse_dim(x) == 2
