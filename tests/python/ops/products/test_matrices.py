"""Triangles, diagonals and composed products, against NumPy."""

import itertools

import numpy as np
import pytest

import rushlight as torch
from helpers import assert_equal, counting, sample

# Each op, NumPy's, and the shapes of their operands.
CASES = {
    "tril": (lambda x: x.tril(1), lambda x: np.tril(x, 1), (2, 3, 4)),
    "triu_": (lambda x: x.clone().triu_(-1), lambda x: np.triu(x, -1), (4, 2)),
    "diag": (lambda x: x.diag(-2), lambda x: np.diag(x, -2), (3,)),
    "trace": (torch.trace, np.trace, (3, 4)),
    "block_diag": (torch.block_diag, lambda x, y: np.diag([x[0], y]), (1,), ()),
    "outer": (torch.outer, np.outer, (2,), (3,)),
    "inner": (torch.inner, np.inner, (2, 3), (2, 2, 3)),
    "vdot": (torch.vdot, np.vdot, (3,), (3,)),
    "kron": (torch.kron, np.kron, (2, 3), (2, 1, 2)),
    "cross": (torch.cross, lambda x, y: np.cross(x, y, axis=0), (3, 2), (3, 1)),
    "addmm": (
        lambda c, a, b: c.addmm(a, b, beta=2, alpha=3),
        lambda c, a, b: 2 * c + 3 * a @ b,
        *((4,), (2, 3), (3, 4)),
    ),
    "addmm_": (lambda a: (c := a.clone()).addmm_(c, c), lambda a: a + a @ a, (2, 2)),
    "addr": (torch.addr, lambda c, a, b: c + np.outer(a, b), (), (2,), (3,)),
    "addbmm": (torch.addbmm, lambda c, a, b: c + (a @ b).sum(0), (1,), (2, 2, 3), (2, 3, 2)),
    "addbmm_ grows": (
        lambda c, a, b: c.clone().addbmm_(a, b),
        lambda c, a, b: c + (a @ b).sum(0),
        *((2,), (1, 2, 3), (1, 3, 2)),
    ),
    "tensordot": (
        lambda a, b: torch.tensordot(a, b, ([0, -1], [1, 0])),
        lambda a, b: np.tensordot(a, b, ([0, -1], [1, 0])),
        *((2, 2, 3), (3, 2, 1)),
    ),
}
EQUATIONS = {
    "ii": [(3, 3)],
    "iji->ji": [(2, 3, 2)],
    "bA": [(2, 3)],
    "i,j": [(2,), (3,)],
    ",i->": [(), (3,)],
    "ij,jk->ki": [(2, 3), (3, 4)],
    "ij,j": [(2, 1), (3,)],
    "ij,jk": [(2, 0), (0, 3)],
    "bhqd, bhkd -> bqhk": [(2, 2, 3, 2), (2, 1, 1, 2)],
    "...ij,j...->i...": [(2, 1, 2, 3), (3, 2)],
    "ab,cd,bc,de->ea": [(2, 3), (2, 2), (3, 2), (2, 1)],
    "ia,ib,ic,z->ba": [(3, 2), (3, 2), (3, 2), (2,)],
}
for equation, shapes in EQUATIONS.items():
    CASES[equation] = (
        lambda *operands, equation=equation: torch.einsum(equation, *operands),
        lambda *operands, equation=equation: np.einsum(equation, *operands),
        *shapes,
    )


@pytest.mark.parametrize("name", CASES)
def test_values(name, device):
    op, reference, *shapes = CASES[name]
    arrays = [sample(shape, torch.int64, seed=i) for i, shape in enumerate(shapes)]
    operands = [torch.tensor(array, dtype=torch.float32, device=device) for array in arrays]
    assert_equal(op(*operands), reference(*arrays), torch.float32)


@pytest.mark.parametrize("name", CASES)
def test_gradients(name):
    op, _, *shapes = CASES[name]
    arrays = [sample(shape, torch.complex128, seed=i) for i, shape in enumerate(shapes)]
    operands = [torch.tensor(array, requires_grad=True) for array in arrays]
    assert torch.autograd.gradcheck(op, operands)
    assert torch.autograd.gradgradcheck(op, operands)


def test_triangles_of_every_small_shape():
    for rows, columns, offset in itertools.product(range(4), range(4), range(-5, 6)):
        assert_equal(
            torch.tril_indices(rows, columns, offset), np.tril_indices(rows, offset, columns)
        )
        assert_equal(
            torch.triu_indices(rows, columns, offset), np.triu_indices(rows, offset, columns)
        )
    assert torch.triu_indices(2**60, 2).shape == (2, 3)
    assert torch.ones(2, 2).tril(2**63 - 1).all()
    assert torch.ones(2, 2).diagonal(-(2**63)).shape == (0,)


@pytest.mark.parametrize("shape", [(7, 3), (8, 3), (4, 3), (2, 5), (3, 3, 3), (2, 0)])
@pytest.mark.parametrize("wrap", [False, True])
def test_fill_diagonal(shape, wrap):
    expected = counting(*shape)
    x = torch.tensor(expected)
    np.fill_diagonal(expected, -1, wrap)
    assert_equal(x.fill_diagonal_(-1, wrap), expected)


def test_a_term_with_a_factor_of_zero_is_left_out():
    ones, nans = torch.ones(2, 2), torch.full((2, 2), torch.nan, requires_grad=True)
    assert_equal(torch.addmm(ones, nans, ones, alpha=0), np.ones((2, 2)))
    torch.addmm(nans, ones, ones, beta=0).square().sum().backward()
    assert_equal(nans.grad, np.zeros((2, 2)))


def test_einsum_takes_sublists_and_a_list_of_operands():
    a, b = torch.tensor(counting(2, 3)), torch.tensor(counting(3, 4))
    assert torch.equal(torch.einsum(a, [..., 51], b, [51, 0], [0, ...]), (a @ b).T)
    assert torch.equal(torch.einsum(a, [0, 1], b, [1, 2]), a @ b)
    assert torch.einsum("ij,jk->ik", [a, b]).is_contiguous()


def test_einsum_avoids_huge_intermediates():
    tall = torch.ones(1_000_000, 2)
    result = torch.einsum("ia,ja,j->i", tall, tall, tall[:, 0])
    assert result[0].item() == 2_000_000


@pytest.mark.parametrize(
    ("equation", "words"),
    [
        ("ij", "1 operands, but 2"),
        ("i,jk", "number of subscripts"),
        ("ij,j.k", "invalid subscripts"),
        ("...i...,jk", "invalid subscripts"),
        ("ij,jk", "does not broadcast"),
        ("ii,jk", "sizes don't match"),
        ("ij,ij->ii", "appear there once"),
        ("ij,ij->k", "appear there once"),
    ],
)
def test_bad_equations(equation, words):
    with pytest.raises(RuntimeError, match=words):
        torch.einsum(equation, torch.ones(2, 3), torch.ones(2, 3))
