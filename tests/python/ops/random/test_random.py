"""The seeded CPU stream, which must be PyTorch's."""

import numpy as np
import pytest

import rushlight as torch
from helpers import INEXACT, name_of, to_numpy

# After manual_seed(0): a draw, PyTorch's values for it, and the randint(10**6) that comes next.
PINNED = [
    (lambda: torch.rand(3), [0.4962566, 0.7682218, 0.0884774], 93760),
    (lambda: torch.rand(2, dtype=torch.float64), [0.970053, 0.7078199], 848963),
    (lambda: torch.rand(3, dtype=torch.float16), [0.4963379, 0.7680664, 0.088501], 93760),
    (lambda: torch.rand(3, dtype=torch.bfloat16), [0.4960938, 0.7695312, 0.0883789], 93760),
    (lambda: torch.rand(2, dtype=torch.complex64)[1], 0.0884774 + 0.1320305j, 848963),
    (lambda: torch.rand(1000)[-2:], [0.5017944, 0.4038634], 75495),
    (lambda: torch.randn(3), [1.5409961, -0.2934289, -2.1787894], 583497),
    (lambda: torch.randn(15)[-2:], [1.1006042, -1.0711874], 837363),
    (lambda: torch.randn(16)[-2:], [1.1167772, -0.2472782], 900056),
    (lambda: torch.randn(17)[::8], [-1.1258398, 0.4680964, 0.9318266], 585360),
    (lambda: torch.randn(1000)[::400], [-1.1258398, -0.7644728, -1.3568336], 386339),
    (lambda: torch.randn(3, dtype=torch.float64), [1.5409961, -0.2934289, -2.1787894], 583497),
    (lambda: torch.randn(17, dtype=torch.float64)[::8], [-2.3104118, 0.2387181, 0.6748575], 405218),
    (lambda: torch.randn(17, dtype=torch.float16)[::8], [-1.1259766, 1.8525391, -0.84375], 837363),
    (lambda: torch.randn(17, dtype=torch.bfloat16)[::8], [-1.125, 1.8515625, -0.84375], 837363),
    (lambda: torch.randn(2, dtype=torch.complex64)[1], -1.5406368 + 0.4019416j, 583497),
    (lambda: torch.randn(9, dtype=torch.complex128)[8], 0.4771963 + 0.7402456j, 701568),
    (lambda: torch.rand_like(torch.empty(2, 2).T)[0], [0.4962566, 0.0884774], 848963),
    (lambda: torch.randn_like(torch.empty(5, 4).T)[0, :2], [1.5409961, -1.0845224], 133778),
    (lambda: torch.randint(10, (5,)), [4, 9, 3, 0, 3], 848379),
    (lambda: torch.randint(-5, 5, (5,), dtype=torch.int8), [-1, 4, -2, -5, -2], 848379),
    (lambda: torch.randint(2**28 - 1, (2,)), [209652404, 130329144], 714933),
    (lambda: torch.randint(2**28, (2,)), [130329135, 136432832], 848963),
    (lambda: torch.randint(2**32 + 1, (2,)), [189112195, 554378827], 848963),
    (lambda: torch.randint(-(2**63), 2**63 - 1, (2,))[1], 3969543146641149120, 848963),
    (lambda: torch.randperm(8), [4, 0, 7, 3, 2, 5, 1, 6], 918503),
    (lambda: torch.randperm(1000)[-3:], [745, 263, 354], 451800),
    (lambda: torch.randint(3000, (4,), dtype=torch.float16), [516, 1869, 109, 768], 848963),
    (lambda: torch.randint(2**31, (2,), dtype=torch.float32), [382722848, 1858664704], 848963),
]


@pytest.mark.parametrize(("draw", "values", "following"), PINNED, ids=range(len(PINNED)))
def test_stream_matches_pytorch(draw, values, following):
    torch.manual_seed(0)
    assert np.abs(to_numpy(draw()) - np.array(values)).max() < 1e-6
    assert torch.randint(10**6, ()).item() == following


def test_out_is_filled_in_memory_order():
    torch.manual_seed(0)
    out = torch.rand(2, 2, out=torch.empty(2, 2).T)
    torch.manual_seed(0)
    assert out.T.equal(torch.rand(2, 2))


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [(torch.bfloat16, 0, 1000), (torch.float16, 0, 3000), (torch.float32, 2**25, 2**25 + 8)],
    ids=str,
)
def test_randint_in_a_float_dtype_stays_below_high(dtype, low, high):
    torch.manual_seed(0)
    drawn = torch.randint(low, high, (50_000,), dtype=dtype)
    assert low <= drawn.min().item() <= drawn.max().item() < high


def test_seeding_forgets_the_spare_normal():
    torch.manual_seed(5)
    first = torch.randn(1)
    torch.manual_seed(5)
    assert torch.randn(1).equal(first)


def test_seeds_are_reported():
    torch.manual_seed(-1)
    assert torch.initial_seed() == 2**64 - 1
    seed = torch.seed()
    assert torch.initial_seed() == seed
    drawn = torch.rand(4)
    torch.manual_seed(seed)
    assert torch.rand(4).equal(drawn)
    assert torch.seed() != seed


@pytest.mark.parametrize("dtype", INEXACT, ids=name_of)
def test_distributions(dtype):
    torch.manual_seed(1)
    uniform = to_numpy(torch.rand(20_000, dtype=dtype)).real.astype(np.float64)
    assert 0 <= uniform.min() < 0.01
    assert 0.99 < uniform.max() < 1
    normal = to_numpy(torch.randn(20_000, dtype=dtype)).astype(np.complex128)
    assert abs(normal.mean()) < 0.03
    assert abs(normal.var() - 1) < 0.04


@pytest.mark.parametrize("draw", [torch.rand, torch.randn, torch.randperm])
def test_same_bits_on_any_thread_count(draw, set_threads):
    results = []
    for count in (1, 3):
        set_threads(count)
        torch.manual_seed(2)
        results.append(draw(100_003))
    assert torch.equal(*results)


def test_a_refused_requires_grad_leaves_out_as_it_was():
    out = torch.zeros(3, dtype=torch.int64)
    with pytest.raises(RuntimeError, match="can require gradients"):
        torch.randint(1, 5, [3], out=out, requires_grad=True)
    assert out.tolist() == [0, 0, 0]


@pytest.mark.once
@pytest.mark.parametrize(("dtype", "half"), [(torch.bfloat16, 2000), (torch.float32, 1 << 23)])
def test_multinomial_reaches_the_end_of_a_long_row(dtype, half):
    torch.manual_seed(0)
    weights = torch.tensor([3, 1], dtype=dtype).repeat_interleave(half)
    draws = torch.multinomial(weights, 4000, replacement=True)
    assert (draws >= half).float().mean().item() == pytest.approx(0.25, abs=0.03)


def test_multinomial_never_picks_a_zero_weight(device):
    weights = torch.tensor([0.5, 0.0, 1e-37], device=device)
    assert torch.multinomial(weights, 2).tolist() == [0, 2]
    with pytest.raises(RuntimeError, match="only 2 weights above zero"):
        torch.multinomial(weights, 3)
