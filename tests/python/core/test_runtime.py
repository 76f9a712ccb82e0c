"""Threads, the allocator's cache, the choice of instruction set, and what start-up loads."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight as torch

THREADS = "import rushlight; print(rushlight.get_num_threads())"
INSTRUCTION_SET = "import rushlight as r; r.ones(99).exp(); print(r.instruction_set())"


def test_the_pool_can_be_resized_between_ops(set_threads):
    x = torch.arange(200_000)
    for count in (1, 4, 2, 7):
        set_threads(count)
        assert torch.get_num_threads() == count
        assert (x + x).sum().item() == 200_000 * 199_999


def test_python_threads_share_the_pool(set_threads):
    set_threads(2)
    x = torch.ones(400_000)
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda factor: (x * factor).sum().item(), range(16)))
    assert totals == [400_000 * factor for factor in range(16)]


@pytest.mark.once
def test_omp_num_threads_sets_the_default(python):
    assert python("-c", THREADS, OMP_NUM_THREADS="5").stdout == "5\n"
    assert int(python("-c", THREADS, OMP_NUM_THREADS="many").stdout) >= 1


@pytest.mark.once
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_cpu_affinity_limits_the_default(python):
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert python("-c", pin + THREADS, OMP_NUM_THREADS="").stdout == "1\n"


@pytest.mark.parametrize("nbytes", [40_000, 5_000_000])
def test_freed_memory_is_reused(nbytes):
    block = torch.ones(nbytes, dtype=torch.uint8)
    address = block.data_ptr()
    torch.empty_host_cache()
    del block
    assert nbytes <= torch.cached_host_bytes() <= nbytes * 1.25
    again = torch.zeros(nbytes, dtype=torch.uint8)
    assert again.data_ptr() == address
    assert address % 64 == 0
    assert not again.any()


def test_emptying_the_cache_spares_live_tensors():
    live = torch.ones(100_000)
    torch.ones(100_000)
    assert torch.cached_host_bytes() > 0
    torch.empty_host_cache()
    assert torch.cached_host_bytes() == 0
    assert live.sum().item() == 100_000


def test_the_cache_is_bounded():
    untouched = [torch.empty(2**27, dtype=torch.uint8) for _ in range(10)]
    untouched.clear()
    assert torch.cached_host_bytes() <= 2**30
    torch.empty_host_cache()


def test_this_run_uses_the_instruction_set_it_asked_for():
    supported, asked = torch.supported_instruction_sets(), os.environ.get("RUSHLIGHT_ISA")
    assert supported[0] == "baseline"
    assert torch.instruction_set() == (asked if asked in supported else supported[-1])


@pytest.mark.once
@pytest.mark.parametrize("asked", ["", "baseline", "avx2", "avx512"])
def test_the_variable_can_only_lower_the_instruction_set(asked, python):
    supported = torch.supported_instruction_sets()
    expected = asked if asked in supported else supported[-1]
    assert python("-c", INSTRUCTION_SET, RUSHLIGHT_ISA=asked).stdout.strip() == expected


@pytest.mark.once
def test_an_unknown_instruction_set_is_an_error(python):
    report = python("-c", INSTRUCTION_SET, status=1, RUSHLIGHT_ISA="mmx").stderr
    assert "RUSHLIGHT_ISA is 'mmx'" in report


@pytest.mark.once
def test_numpy_is_not_imported_until_it_is_used(python):
    code = """
import sys, rushlight
x = rushlight.tensor([1.0, 2.0], requires_grad=True)
str(x[[0]] * 2), x.sum().backward()
print("numpy" in sys.modules)
"""
    assert python("-c", code).stdout == "False\n"


@pytest.mark.once
def test_mkl_num_threads(python, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    code = "import rushlight; print(rushlight.get_num_threads())"
    assert python("-c", code, MKL_NUM_THREADS="1").stdout == "1\n"


@pytest.mark.once
def test_a_growing_tensor_leaves_no_trail_in_the_cache():
    torch.empty_host_cache()
    rows = torch.empty(0, 10_000)
    for _ in range(60):
        rows = torch.cat([rows, torch.ones(5, 10_000)])
    assert torch.cached_host_bytes() < 2 * rows.nbytes
