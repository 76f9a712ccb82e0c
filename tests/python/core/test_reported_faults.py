"""Mistakes that tensor libraries have really shipped, one small test each.

Every expected value is the right answer by arithmetic, by Python or by NumPy. A comment says
where PyTorch 2.14.1 is wrong or refuses a reasonable input.
"""

import contextlib
import gc
import math
import subprocess
import sys

import numpy as np
import pytest

import rushlight as torch

NAN, INF = math.nan, math.inf


def output_of(code):
    """Run code in a fresh interpreter, so that a crash fails only one test."""
    setup = f"import sys; sys.path[:] = {sys.path!r}\nimport rushlight as torch\n"
    done = subprocess.run(
        [sys.executable, "-B", "-c", setup + code], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stderr}"
    return done.stdout.strip()


# Views and overlapping memory


def test_overlapping_slice_assignment_reads_the_old_values():
    # PyTorch smears the first column across each row.
    x = torch.tensor([[1, 2, 3, 4], [5, 6, 7, 8]])
    x[:, 1:] = x[:, :-1]
    assert x.tolist() == [[1, 1, 2, 3], [5, 5, 6, 7]]


def test_in_place_arithmetic_on_an_expanded_tensor_is_refused():
    cell = torch.tensor([2.0])
    with pytest.raises(RuntimeError):
        cell.expand(5).mul_(3)
    assert cell.tolist() == [2.0]


def test_negative_step_slice_is_a_reversed_view():
    # PyTorch refuses a negative step.
    items = list(range(8))
    x = torch.tensor(items)
    for s in (slice(None, None, -1), slice(None, None, -3), slice(6, 1, -2), slice(1, 6, -1)):
        assert x[s].tolist() == items[s]
    x[::-1][0] = 70
    assert x[7].item() == 70


def test_zero_dim_view_reads_its_own_element():
    x = torch.tensor([[10, 11, 12], [13, 14, 15]])
    cell = x[1:, 1:][0, 1]
    assert cell.shape == ()
    assert (cell.item(), cell.tolist(), int(cell), float(cell)) == (15, 15, 15, 15.0)
    assert cell.sum().item() == 15


# Autograd


def test_in_place_change_of_a_view_reaches_the_gradient_of_its_base_and_siblings():
    x = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    w = torch.tensor(5.0, requires_grad=True)
    base = x.clone()
    earlier_view = base[:2]
    base[1:].mul_(w)
    # (x0 + w*x1 + w*x2) + 10 * (x0 + w*x1)
    (base.sum() + 10 * earlier_view.sum()).backward()
    assert x.grad.tolist() == [11.0, 55.0, 5.0]
    assert w.grad.item() == 25.0


def test_gradient_adds_up_over_a_repeated_index():
    x = torch.zeros(3, requires_grad=True)
    picked = x[torch.tensor([2, 0, 2, -1])]
    picked.backward(torch.tensor([1.0, 2.0, 4.0, 8.0]))
    assert x.grad.tolist() == [2.0, 0.0, 13.0]


def test_very_deep_graph_is_walked_and_freed_without_a_crash():
    code = """
x = torch.ones(1, requires_grad=True)
for run_backward in (False, True):
    y = x
    for _ in range(150_000):
        y = y + x
    if run_backward:
        y.backward()
    del y
print(x.grad.item())
"""
    assert output_of(code) == "150001.0"


# Empty tensors


def test_matmul_over_an_empty_inner_dimension_is_all_zeros():
    for batch in ((), (2,)):
        torch.full((*batch, 4, 5), NAN)  # freed at once: leaves dirty memory to be reused
        product = torch.ones(*batch, 4, 0) @ torch.ones(*batch, 0, 5)
        assert product.tolist() == np.zeros((*batch, 4, 5)).tolist()


# Python numbers as operands, and division


def test_comparison_with_a_number_outside_the_dtype_uses_its_true_value():
    # PyTorch wraps the number into the tensor's dtype before comparing.
    pixels = torch.tensor([0, 44, 255], dtype=torch.uint8)
    assert (pixels < 256).tolist() == [True, True, True]
    assert (pixels > -1).tolist() == [True, True, True]
    assert (pixels == 300).tolist() == [False, False, False]


def test_float16_scaled_by_a_number_too_large_for_float16_stays_finite():
    up = torch.tensor([2.0**-10], dtype=torch.float16) * 2.0**20
    down = torch.tensor([2.0**10], dtype=torch.float16) / 2.0**20
    assert (up.dtype, down.dtype) == (torch.float16, torch.float16)
    assert (up.item(), down.item()) == (2.0**10, 2.0**-10)


def test_number_divided_by_a_tensor_is_a_true_division():
    # PyTorch multiplies by the reciprocal: 41 / 41 is not 1, and tiny values give inf.
    assert (41 / torch.tensor([41.0])).item() == 1.0
    assert (2.0**-133 / torch.tensor([2.0**-135])).item() == 4.0


def test_integer_floor_division_and_remainder_follow_python():
    pairs = [(9, 4), (-9, 4), (9, -4), (-9, -4), (-8, 4), (125, -30), (-128, 127)]
    for dtype in (torch.int8, torch.int64):
        a = torch.tensor([p for p, _ in pairs], dtype=dtype)
        b = torch.tensor([q for _, q in pairs], dtype=dtype)
        assert (a // b).tolist() == [p // q for p, q in pairs]
        assert (a % b).tolist() == [p % q for p, q in pairs]


def test_lowest_integer_divided_by_minus_one_wraps_without_a_crash():
    # PyTorch kills the process on x86 in the truncating division.
    code = """
for dtype, lowest in ((torch.int32, -2**31), (torch.int64, -2**63)):
    a, b = torch.tensor([lowest], dtype=dtype), torch.tensor([-1], dtype=dtype)
    assert (a // b).item() == lowest
    assert (a % b).item() == 0
    assert torch.div(a, b, rounding_mode="trunc").item() == lowest
print("survived")
"""
    assert output_of(code) == "survived"


# Reductions


def test_float32_mean_down_long_columns_stays_accurate():
    # One running float32 total per column is about 1% out here.
    means = torch.full((1_000_000, 3), 0.1).mean(dim=0)
    assert means.tolist() == pytest.approx([0.1] * 3, rel=1e-5)


def test_max_and_argmax_both_pick_nan_wherever_it_sits():
    for position in (0, 1, 31, 64, 66):
        x = torch.arange(67.0)
        x[position] = NAN
        assert math.isnan(x.max().item()) and math.isnan(x.min().item())
        assert x.argmax().item() == x.argmin().item() == position


# Ranges and rounding


def test_integer_arange_is_exact_beyond_float64_precision():
    step = 2**55 + 7
    for args in ((0, 9 * step, step), (0, 9 * step + 1, step), (2**60 + 3, 2**60, -1)):
        assert torch.arange(*args).tolist() == list(range(*args))


def test_bfloat16_conversion_rounds_to_nearest_with_ties_to_even():
    # From 256 to 512, bfloat16 holds only the even integers.
    x = torch.tensor([257.0, 257.25, 259.0, -259.0, 511.5, INF])
    assert x.to(torch.bfloat16).tolist() == [256.0, 258.0, 260.0, -260.0, 512.0, INF]
    awkward_nans = np.array([0x7F800001, 0x7FFFFFFF], dtype=np.uint32).view(np.float32)
    assert all(math.isnan(v) for v in torch.from_numpy(awkward_nans).to(torch.bfloat16).tolist())


# NumPy


def test_tensor_copies_an_array_of_the_other_byte_order():
    # PyTorch refuses the array, although it was asked for a copy.
    swapped = np.array([1.5, -2.0, 1024.0], dtype=np.dtype(np.float32).newbyteorder())
    x = torch.tensor(swapped)
    assert x.dtype == torch.float32
    assert x.tolist() == [1.5, -2.0, 1024.0]


def test_read_only_array_is_readable_and_never_written():
    # PyTorch warns once, then writes into the read-only memory.
    array = np.array([1.0, 2.0])
    array.flags.writeable = False
    x = torch.from_numpy(array)
    assert (x * 2).tolist() == [2.0, 4.0]
    with contextlib.suppress(RuntimeError, ValueError):  # may refuse, or write to a copy
        x[1:].add_(5)
    assert array.tolist() == [1.0, 2.0]


def test_assignment_accepts_an_array_a_list_and_a_numpy_scalar():
    # PyTorch raises TypeError for all three.
    x = torch.zeros(3, 2)
    x[0] = np.array([1.0, 2.0], dtype=np.float32)
    x[1] = [3.0, 4.0]
    x[2, 0] = np.float32(5.0)
    assert x.tolist() == [[1.0, 2.0], [3.0, 4.0], [5.0, 0.0]]


def test_shared_memory_outlives_the_object_it_came_from():
    x = torch.full((500,), 3.0)
    array = x.numpy()
    x.data = torch.zeros(1)
    borrowed = torch.from_numpy(np.full(500, 4.0, dtype=np.float32))[100:]
    gc.collect()
    litter = [(torch.full((500,), -1.0), np.full(500, -1.0, dtype=np.float32)) for _ in range(50)]
    assert array.tolist() == [3.0] * 500
    assert borrowed.tolist() == [4.0] * 400
    del litter


# Printing and seeding


def test_floats_too_large_for_an_integer_and_non_finite_floats_print():
    assert repr(torch.tensor(2.0**70)) == "tensor(1.1806e+21)"
    mixed = torch.tensor([2.0**70, -INF, NAN])
    assert repr(mixed) == "tensor([1.1806e+21,       -inf,        nan])"


def test_any_64_bit_seed_can_be_read_back_and_replayed():
    for seed in (0, 2**63 + 11, 2**64 - 1):
        torch.manual_seed(seed)
        first = torch.randn(3).tolist()
        assert torch.initial_seed() == seed
        torch.manual_seed(torch.initial_seed())
        assert torch.randn(3).tolist() == first
        assert torch.randn(3).tolist() != first


def test_prod_gradient_is_exact_when_factors_are_zero():
    x = torch.tensor([[4.0, 5.0, 7.0], [4.0, 0.0, 7.0], [0.0, 5.0, 0.0]], requires_grad=True)
    x.prod(dim=1).sum().backward()
    assert x.grad.tolist() == [[35.0, 28.0, 20.0], [0.0, 28.0, 0.0], [0.0, 0.0, 0.0]]


def test_variance_survives_a_mean_much_larger_than_the_spread():
    x = torch.tensor([30000.0, 30000.5, 30001.0])
    assert x.var().item() == pytest.approx(0.25, rel=1e-5)
    assert torch.stack([x, -x], dim=1).std(dim=0).tolist() == pytest.approx([0.5, 0.5], rel=1e-5)


def test_float32_norm_of_a_long_vector_stays_accurate():
    assert torch.full((9_000_000,), 0.1).norm().item() == pytest.approx(300.0, rel=1e-5)
