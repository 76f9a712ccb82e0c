"""The paths of the GPU kernels that small tensors do not reach, held to NumPy."""

import collections
import itertools

import numpy as np
import pytest

import rushlight as torch
from helpers import DTYPES, INEXACT, assert_close, assert_equal, counting, name_of, sample


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_packs_at_every_alignment(dtype, gpu):
    array = sample((130, 160), dtype)
    x = torch.tensor(array, dtype=dtype, device=gpu)
    for view in (
        lambda x: x,
        lambda x: x.reshape(-1)[:-3],
        lambda x: x[:, 2:],
        lambda x: x[:, :157],
        lambda x: x[::-1, 1:],
    ):
        assert_equal(view(x).clone(), view(array), dtype)
        for other in (lambda x: x[..., :1], lambda x: x[-1], lambda x: x[::-1]):
            assert_equal(view(x) == other(view(x)), view(array) == other(view(array)))
        target, expected = x.clone(), array.copy()
        view(target).fill_(1)
        view(expected).fill(1)
        assert_equal(target, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8, torch.float16], ids=name_of)
@pytest.mark.parametrize("shape", [(300_000,), (300_001,), (3, 70_000), (70_000, 3), (500, 516)])
def test_reductions_in_segments(shape, dtype, gpu):
    array = sample(shape, torch.int8, (-100, 100))  # with many ties
    x = torch.tensor(array, dtype=dtype, device=gpu)
    for dim in range(len(shape)):
        total = x.sum(dim, dtype=torch.float32 if dtype in INEXACT else None)
        assert_equal(total, array.sum(dim))
        assert_equal(x.argmax(dim), array.argmax(dim))
        assert_equal(x.min(dim).indices, array.argmin(dim))
    assert x.max() == array.max()


def test_float32_sums_neither_cancel_nor_overflow_on_the_way(gpu):
    for large in (1e8, 3e38):
        terms = torch.tensor([large, large, 1, -large, -large, 0, 0, 0]).repeat(4096)
        assert (terms.to(gpu).sum() - 4096).abs() <= (0 if large == 1e8 else 4096)


def test_more_axes_than_a_kernel_walks(gpu):
    array = counting(*[2] * 18)
    x = torch.tensor(array, device=gpu)
    assert_equal(x.T[(0,) * 7].contiguous(), array.T[(0,) * 7])
    assert_equal(x.sum(tuple(range(0, 18, 2))), array.sum(tuple(range(0, 18, 2))))
    part, expected = x.T[(0,) * 8], array.T[(0,) * 8]
    assert_equal(part[part % 3 == 0], expected[expected % 3 == 0])


def test_offsets_beyond_32_bits(gpu):
    try:
        whole = torch.empty(2**31 + 2**27 + 1, dtype=torch.uint8, device=gpu)
    except torch.OutOfMemoryError:
        pytest.skip("this device cannot hold 2 GiB in one tensor")
    sparse = whole[:: 2**27]  # few of the pages are ever touched
    sparse.copy_(torch.arange(18, dtype=torch.uint8))
    assert_equal(sparse.view(3, 6).T.contiguous(), counting(3, 6).T)
    assert (whole[-1].item(), sparse.sum().item(), sparse.argmax().item()) == (17, 153, 17)
    assert_equal(whole[[2**31, 2**27]], [16, 1])
    del whole, sparse
    getattr(torch, gpu).empty_cache()


def test_a_mask_over_many_groups(gpu):
    mask, array = sample((301, 70), torch.bool), counting(70, 301)
    x = torch.tensor(array, device=gpu)
    assert_equal(x.T[torch.tensor(mask, device=gpu)], array.T[mask])


@pytest.mark.parametrize("dtype", INEXACT, ids=name_of)
def test_repeated_indices_add_up(dtype, gpu):
    x = torch.zeros(5, dtype=dtype, device=gpu, requires_grad=True)
    picked = x[torch.arange(600, device=gpu) % 3 + 1]
    picked.backward(torch.ones_like(picked))
    assert_equal(x.grad, [0, 200, 200, 200, 0])


def test_a_product_ignores_what_its_memory_held(gpu):
    a = sample((70, 300))
    x = torch.tensor(a, dtype=torch.float32, device=gpu)
    torch.full((70, 70), np.nan, device=gpu)
    assert_close(x @ x.T, a @ a.T, scale=300 * 4)


def test_products_without_blas(python, gpu):
    code = f"""
import rushlight as torch
torch.manual_seed(0)
for left, right in (((2, 70, 600), (2, 600, 67)), ((65, 9), (9,)), ((9,), (9, 3)), ((99,), (99,))):
    a, b = torch.randint(9, left).float(), torch.randint(9, right).float()
    print((a.to({gpu!r}) @ b.to({gpu!r})).cpu().equal(a @ b))
"""
    assert python("-c", code, RUSHLIGHT_GPU_DISABLE="blas").stdout == "True\n" * 4


@pytest.mark.once
def test_clblast_is_used_when_it_is_installed(python, need):
    need("opencl", torch.opencl.is_available())
    need("clblast", "CLBlast did not load" not in python("-m", "rushlight", "--devices").stdout)
    code = "import rushlight as t; x = t.ones(3, 3).to('opencl'); print((x @ x)[0, 0].item())"
    assert python("-c", code, RUSHLIGHT_CACHE_DIR="cache").stdout == "3.0\n"
    assert python("-c", "import os; print(os.path.exists('cache'))").stdout == "False\n"


def test_the_stream_is_philox(gpu):
    torch.manual_seed(0)
    words = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # Random123's, for a zero key
    assert torch.rand(4, device=gpu).tolist() == [(word >> 8) / 2**24 for word in words]


def test_a_seed_repeats_the_stream_and_leaves_the_cpus_alone(gpu):
    def draw(seed):
        torch.manual_seed(seed)
        return [torch.randn(5, device=gpu).tolist() for _ in range(2)]

    first, second = draw(7)
    assert [first, second] == draw(7) != draw(8)
    assert not set(first) & set(second)
    assert getattr(torch, gpu).initial_seed() == 8
    after_device_draws = torch.rand(1)
    torch.manual_seed(8)
    assert after_device_draws == torch.rand(1)


@pytest.mark.parametrize("dtype", INEXACT, ids=name_of)
def test_samples_have_the_right_moments(dtype, gpu):
    torch.manual_seed(0)
    wide = torch.complex128 if dtype.is_complex else torch.float64
    uniform, normal = (
        draw(100_001, dtype=dtype, device=gpu).to("cpu", wide).numpy()
        for draw in (torch.rand, torch.randn)
    )
    parts = uniform.view(np.float64)
    assert 0 <= parts.min() <= parts.max() < 1
    assert (parts.mean(), parts.var()) == pytest.approx((1 / 2, 1 / 12), abs=0.005)
    assert (abs(normal.mean()), normal.var()) == pytest.approx((0, 1), abs=0.02)
    assert (abs(normal) ** 4).mean() == pytest.approx(2 if dtype.is_complex else 3, abs=0.15)


def test_random_integers_cover_their_range(gpu):
    torch.manual_seed(0)
    counts = np.bincount(torch.randint(-3, 4, (70_001,), device=gpu).cpu().numpy() + 3)
    assert counts == pytest.approx([10_000] * 7, abs=400)
    assert torch.randint(-(2**63), 2**63 - 1, (99,), device=gpu).max() > 2**62


def test_permutations_are_whole_and_evenly_spread(gpu):
    torch.manual_seed(0)
    for n in (0, 1, 2, 257, 70_001):
        assert sorted(torch.randperm(n, device=gpu).tolist()) == list(range(n))
    order = torch.randperm(70_001, device=gpu).cpu().numpy()
    assert abs(np.corrcoef([order[1:], order[:-1], np.arange(70_000)]) - np.eye(3)).max() < 0.02
    seen = collections.Counter(tuple(torch.randperm(4, device=gpu).tolist()) for _ in range(2400))
    counts = np.array([seen[each] for each in itertools.permutations(range(4))])
    assert ((counts - 100) ** 2 / 100).sum() < 50  # chi-squared with 23 degrees, at p = 0.001


def test_permutations_have_either_parity(gpu):
    torch.manual_seed(0)
    orders = np.array([torch.randperm(256, device=gpu).tolist() for _ in range(60)])
    inversions = np.triu(orders[:, :, None] > orders[:, None, :]).sum((1, 2))
    assert 15 < (inversions % 2).sum() < 45


def test_large_products_of_views(gpu):
    """Past some size, a BLAS changes to kernels that read their operands differently."""
    torch.manual_seed(0)
    w, order = torch.randint(-3, 4, (2, 1024, 1024)).float(), torch.randperm(1024)
    there, shuffle = w.to(gpu), torch.eye(1024)[order].to(gpu)
    assert (shuffle @ there[1]).cpu().equal(w[1, order])
    assert (shuffle.T.contiguous().T @ there).cpu().equal(w[:, order])
