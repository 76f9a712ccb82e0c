"""`conj` and its kin are views: a write to either side reaches the other."""

import copy

import pytest

import rushlight as torch
from rushlight.autograd import gradcheck

pytestmark = pytest.mark.once


@pytest.mark.parametrize("view", [torch.conj, torch.adjoint, lambda x: x.H, lambda x: x.mH[:1]])
def test_writes_pass_both_ways(device, view):
    x = torch.zeros(2, 2, dtype=torch.complex64, device=device)
    seen = view(x)
    seen[0, 0] = 1j
    assert x[0, 0] == -1j
    x.mul_(2)
    assert seen[0, 0] == 2j
    seen.imag.add_(1)
    assert x[0, 0] == -3j and seen.is_conj() and not x.is_conj()


def test_copies_are_their_own():
    x = torch.tensor([1j])
    copies = x.conj().resolve_conj(), x.conj_physical(), x.conj().clone(), copy.deepcopy(x.conj())
    for each in copies:
        each.add_(1)
    assert x.tolist() == [1j] and [each.tolist() for each in copies] == [[1 - 1j]] * 4


@pytest.mark.parametrize("written", ["source", "image"])
def test_gradients_follow_a_write(written):
    def program(x, w):
        source = x * 1
        image = source.conj()
        (source if written == "source" else image)[1:].mul_(w)
        return source * 1, image * 1

    torch.manual_seed(0)
    assert gradcheck(
        program, [torch.randn(n, dtype=torch.cdouble, requires_grad=True) for n in (3, 2)]
    )


def test_backward_notices_a_write_through_the_conjugate():
    x = torch.tensor([1j], requires_grad=True) * 1
    y = x.sin()
    x.detach().conj().mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.abs().backward()


@pytest.mark.parametrize("step", [1, 2])
def test_a_write_spares_what_numpy_wrote(step):
    x = torch.zeros(2 * step, dtype=torch.complex64)[::step]
    seen = x.conj()
    x.numpy()[0] = 9j
    seen[1] = 5
    assert x.tolist() == [9j, 5]


def test_the_conjugate_of_a_conjugate_views_the_source():
    x = torch.tensor([[1j, 2j]])
    twice = x.mH[1:].mH
    assert twice.data_ptr() == x[:, 1:].data_ptr() and not twice.is_conj()

    def program(x, w):
        source = x * 1
        image = source.mH
        again = image.conj()
        before = again * 1
        again[0].mul_(w)
        return before, source * 1, image * 1

    torch.manual_seed(0)
    inputs = [torch.randn(n, dtype=torch.cdouble, requires_grad=True) for n in ((2, 3), 2)]
    assert gradcheck(program, inputs)


def test_what_cannot_be_passed_on_is_refused():
    x = torch.zeros(3, dtype=torch.complex64)
    with pytest.raises(RuntimeError, match="elements overlap"):
        x.unfold(0, 2, 1).conj()[0, 1] = 7
    with pytest.raises(RuntimeError, match="chain"):
        for _ in range(2000):
            x = x.conj().detach()
