"""`python -m rushlight --profile`. Times vary, so only calls, bytes and lines are checked."""

import re

import pytest

pytestmark = pytest.mark.once

PROFILE = ("-m", "rushlight", "--profile")


@pytest.fixture
def profile(python, tmp_path):
    """Runs a program. Gives (calls, allocated) by op, and the rows of the table of copies."""

    def run(code, status=0):
        (tmp_path / "program.py").write_text("import torch\n" + code)
        report = python(*PROFILE, "program.py", status=status).stderr.split("Profile: ")
        assert len(report) == 2
        _, ops, copies = (
            [re.split(r"\s{2,}", line) for line in table.splitlines()[1:]]
            for table in report[1].split("\n\n")
        )
        return {row[0]: (row[1], row[5]) for row in ops}, copies

    return run


def test_counts_functions_operators_and_nodes(profile):
    ops, copies = profile("""
w = torch.ones(256, requires_grad=True)
for _ in range(3):
    y = -(w + w).add(1)
    y *= 2
    y[0] = w[1] ** 2
    (y @ torch.nn.functional.gelu(y)).backward()
""")
    assert ops["add"] == ("6", "6.0 KiB") and ops["neg"] == ops["gelu"] == ("3", "3.0 KiB")
    assert ops["mul_"] == ops["__getitem__"] == ("3", "0 B")
    assert ops["pow"] == ops["matmul"] == ("3", "12 B")
    assert ops["NegBackward0"] == ("3", "3.0 KiB") and ops["AccumulateGrad"][0] == "3"
    assert ops["backward"] == ("3", "12 B")  # only the gradient that it starts from
    assert copies == []


def test_lists_only_the_calls_that_copied(profile):
    _, copies = profile("""
x = torch.ones(16, 16)
x.reshape(-1), x.contiguous(), x.float(), x.clone(), x + x
for y in (x, x.T, x.T):
    y.reshape(-1)
x[:8].T.contiguous()
x[0].double()
torch.nn.Flatten(0)(x[:4].T)
with torch.autocast("cpu"):
    x[0] @ x[0]
""")
    assert copies == [
        ["reshape", "2", "2.0 KiB", "program.py:6: y.reshape(-1)"],
        ["contiguous", "1", "512 B", "program.py:7: x[:8].T.contiguous()"],
        ["flatten", "1", "256 B", "program.py:9: torch.nn.Flatten(0)(x[:4].T)"],
        ["double", "1", "128 B", "program.py:8: x[0].double()"],
        ["autocast", "2", "64 B", "program.py:11: x[0] @ x[0]"],
    ]


def test_counts_threads_that_outlive_the_script_but_no_fork(profile):
    ops, _ = profile("""
import os, sys, threading
if os.fork() == 0:
    sys.exit()
os.wait()
def work():
    threading.main_thread().join()
    for _ in range(50):
        torch.ones(2**18).exp()
for _ in range(3):
    threading.Thread(target=work).start()
""")
    assert ops["exp"] == ("150", "150.0 MiB")


@pytest.mark.parametrize(("ending", "status"), [("raise SystemExit(3)", 3), ("x @ x[:1]", 1)])
def test_reports_however_the_program_ends(ending, status, profile):
    ops, _ = profile(f"x = torch.ones(2)\n{ending}", status)
    assert ops["ones"] == ("1", "8 B")


def test_goes_with_the_other_options(python):
    code = "import os, sys; print(os.environ['RUSHLIGHT_CUDA_AS'], sys.argv[1:])"
    done = python(*PROFILE, "--cuda-as=opencl", "-c", code, "--profile")
    assert done.stdout == "opencl ['--profile']\n" and "Profile: 0 calls" in done.stderr
    assert "needs a program" in python(*PROFILE, "--devices", status=2).stderr


def test_nothing_that_explains_is_imported_until_it_is_used(python):
    code = """
import sys, torch
torch.ones(1, requires_grad=True).exp().backward()
print([name for name in sys.modules if "_explain" in name])
"""
    assert python("-m", "rushlight", "-c", code).stdout == "[]\n"


def test_leaves_out_the_librarys_own_bookkeeping(profile):
    ops, _ = profile("with torch.no_grad():\n    torch.nn.Tanh()(torch.ones(2))\n")
    assert ops.keys() == {"ones", "tanh"}
