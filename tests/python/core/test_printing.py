"""Printed forms. Every expected string is PyTorch's."""

from math import inf, nan

import pytest

import rushlight as torch


def leaf(*size):
    return torch.ones(size, requires_grad=True)


PINNED = [
    (lambda: torch.tensor(3), "tensor(3)"),
    (lambda: torch.tensor(-0.0), "tensor(-0.)"),
    (lambda: torch.tensor([True, False]), "tensor([ True, False])"),
    (
        lambda: torch.tensor([1, -20, 300], dtype=torch.int16),
        "tensor([  1, -20, 300], dtype=torch.int16)",
    ),
    (lambda: torch.tensor([1.0, -20.0]), "tensor([  1., -20.])"),
    (
        lambda: torch.tensor([0.5, -12.25], dtype=torch.float64),
        "tensor([  0.5000, -12.2500], dtype=torch.float64)",
    ),
    (
        lambda: torch.tensor([0.1, 2], dtype=torch.float16),
        "tensor([0.1000, 2.0000], dtype=torch.float16)",
    ),
    (
        lambda: torch.tensor([0.1, 2], dtype=torch.bfloat16),
        "tensor([0.1001, 2.0000], dtype=torch.bfloat16)",
    ),
    (lambda: torch.tensor([1.0, 1000.0]), "tensor([   1., 1000.])"),
    (lambda: torch.tensor([1.0, 1001.0]), "tensor([1.0000e+00, 1.0010e+03])"),
    (lambda: torch.tensor([1e-5, 0, 2e-5]), "tensor([1.0000e-05, 0.0000e+00, 2.0000e-05])"),
    (lambda: torch.tensor(1e8), "tensor(100000000.)"),
    (lambda: torch.tensor(1e9), "tensor(1.0000e+09)"),
    (lambda: torch.tensor([nan, inf, -inf, 1.5]), "tensor([   nan,    inf,   -inf, 1.5000])"),
    (lambda: torch.tensor([nan, 2]), "tensor([nan, 2.])"),
    (lambda: torch.tensor([1 + 2j, -0.5 - 30j]), "tensor([ 1.0000+2.j, -0.5000-30.j])"),
    (
        lambda: torch.tensor([1e9 + 0.5j], dtype=torch.complex128),
        "tensor([1.0000e+09+0.5000j], dtype=torch.complex128)",
    ),
    (lambda: torch.zeros(0), "tensor([])"),
    (lambda: torch.zeros(2, 0, dtype=torch.int64), "tensor([], size=(2, 0), dtype=torch.int64)"),
    (
        lambda: torch.arange(30),
        "tensor([ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15, 16, 17,\n"
        "        18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29])",
    ),
    (
        lambda: torch.arange(10) / 8,
        "tensor([0.0000, 0.1250, 0.2500, 0.3750, 0.5000, 0.6250, 0.7500, 0.8750, 1.0000,\n"
        "        1.1250])",
    ),
    (
        lambda: torch.arange(8).view(2, 2, 2),
        "tensor([[[0, 1],\n         [2, 3]],\n\n        [[4, 5],\n         [6, 7]]])",
    ),
    (lambda: torch.arange(4).view(2, 1, 1, 2), "tensor([[[[0, 1]]],\n\n\n        [[[2, 3]]]])"),
    (lambda: torch.arange(1001), "tensor([   0,    1,    2,  ...,  998,  999, 1000])"),
    (
        lambda: torch.arange(1200.0).view(40, 30),
        "tensor([[0.0000e+00, 1.0000e+00, 2.0000e+00,  ..., 2.7000e+01, 2.8000e+01,\n"
        "         2.9000e+01],\n"
        "        [3.0000e+01, 3.1000e+01, 3.2000e+01,  ..., 5.7000e+01, 5.8000e+01,\n"
        "         5.9000e+01],\n"
        "        [6.0000e+01, 6.1000e+01, 6.2000e+01,  ..., 8.7000e+01, 8.8000e+01,\n"
        "         8.9000e+01],\n"
        "        ...,\n"
        "        [1.1100e+03, 1.1110e+03, 1.1120e+03,  ..., 1.1370e+03, 1.1380e+03,\n"
        "         1.1390e+03],\n"
        "        [1.1400e+03, 1.1410e+03, 1.1420e+03,  ..., 1.1670e+03, 1.1680e+03,\n"
        "         1.1690e+03],\n"
        "        [1.1700e+03, 1.1710e+03, 1.1720e+03,  ..., 1.1970e+03, 1.1980e+03,\n"
        "         1.1990e+03]])",
    ),
    (
        lambda: torch.arange(1400).view(7, 1, 200),
        "tensor([[[   0,    1,    2,  ...,  197,  198,  199]],\n"
        "\n"
        "        [[ 200,  201,  202,  ...,  397,  398,  399]],\n"
        "\n"
        "        [[ 400,  401,  402,  ...,  597,  598,  599]],\n"
        "\n"
        "        ...,\n"
        "\n"
        "        [[ 800,  801,  802,  ...,  997,  998,  999]],\n"
        "\n"
        "        [[1000, 1001, 1002,  ..., 1197, 1198, 1199]],\n"
        "\n"
        "        [[1200, 1201, 1202,  ..., 1397, 1398, 1399]]])",
    ),
    (
        lambda: torch.full((8,), 0.5, dtype=torch.float64, requires_grad=True),
        "tensor([0.5000, 0.5000, 0.5000, 0.5000, 0.5000, 0.5000, 0.5000, 0.5000],\n"
        "       dtype=torch.float64, requires_grad=True)",
    ),
    (lambda: leaf(2), "tensor([1., 1.], requires_grad=True)"),
    (lambda: leaf(2) * 2, "tensor([2., 2.], grad_fn=<MulBackward0>)"),
    (lambda: leaf(2).sum(), "tensor(2., grad_fn=<SumBackward0>)"),
    (lambda: leaf(2, 2)[0], "tensor([1., 1.], grad_fn=<SelectBackward0>)"),
    (lambda: leaf(1, 1) @ leaf(1, 1), "tensor([[1.]], grad_fn=<MmBackward0>)"),
    (lambda: leaf(2).double(), "tensor([1., 1.], dtype=torch.float64, grad_fn=<ToCopyBackward0>)"),
    (
        lambda: leaf(2, 1).max(0),
        "torch.return_types.max(\n"
        "values=tensor([1.], grad_fn=<MaxBackward0>),\n"
        "indices=tensor([0]))",
    ),
    (lambda: torch.ones(2, 3).shape, "torch.Size([2, 3])"),
    (lambda: torch.int64, "torch.int64"),
    (lambda: torch.device("cpu"), "device(type='cpu')"),
    (lambda: torch.channels_last, "torch.channels_last"),
]


@pytest.mark.parametrize(("make", "text"), PINNED, ids=range(len(PINNED)))
def test_repr(make, text):
    assert repr(make()) == text


@pytest.mark.parametrize(
    ("tensor", "spec", "text"),
    [
        (torch.tensor(2.5), "", "2.5"),
        (torch.tensor(1 / 3), ".3f", "0.333"),
        (leaf(2).sum(), "+08.2e", "+2.00e+00"),
        (torch.tensor(255), "#x", "0xff"),
        (torch.tensor(7), ">4d", "   7"),
        (torch.tensor(0.25), ".0%", "25%"),
        (torch.tensor(True), "", "True"),
        (torch.tensor(1j), ".1f", "0.0+1.0j"),
        (torch.tensor([2.5]), "", "tensor([2.5000])"),
    ],
)
def test_format(tensor, spec, text):
    assert format(tensor, spec) == text


def test_only_a_zero_dim_tensor_takes_a_format_spec():
    with pytest.raises(TypeError, match="format string"):
        format(torch.ones(1), ".2f")


def test_the_default_dtype_is_not_named(set_default_dtype):
    set_default_dtype(torch.float64)
    assert str(torch.ones(1)) == "tensor([1.])"
    assert str(torch.ones(1).float()) == "tensor([1.], dtype=torch.float32)"


def test_a_summary_reads_only_what_it_shows():
    assert str(torch.ones(1).expand(10**12)) == "tensor([1., 1., 1.,  ..., 1., 1., 1.])"


def test_a_flipped_view_prints_in_its_own_order():
    assert str(torch.arange(2000)[::-1]) == "tensor([1999, 1998, 1997,  ...,    2,    1,    0])"
