"""`python -m rushlight`, which runs a program with `torch` resolved to Rushlight."""

import multiprocessing
import shutil
import zipfile

import pytest

import rushlight

pytestmark = pytest.mark.once

LAUNCH = ("-m", "rushlight")
REPORT = """
import sys
import torch
print(__name__, sys.argv[1:], torch.__spec__.name, torch.ones(2).sum())
"""
WORKERS = """
import multiprocessing
import sys

import torch
import torch.autograd


def work(size):
    import rushlight
    aliased = torch is rushlight and torch.autograd is rushlight.autograd
    return aliased, torch.ones(size).sum().item()


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    context.set_forkserver_preload(sys.argv[2:])
    with context.Pool(1) as pool:
        print(pool.map_async(work, [3]).get(60))
"""


@pytest.fixture(autouse=True)
def installed_pytorch(tmp_path, monkeypatch):
    """Puts a stand-in for PyTorch on the path of each new interpreter."""
    package = tmp_path / "site" / "torch"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("STAND_IN = True")
    (package / "only_in_pytorch.py").write_text("")
    monkeypatch.setenv("PYTHONPATH", str(package.parent), prepend=":")


@pytest.mark.parametrize(
    "program",
    [["report.py"], ["-m", "report"], ["-c", REPORT], ["folder"]],
    ids=["script", "module", "code", "folder"],
)
def test_runs_a_program_with_its_arguments(program, python, tmp_path):
    (tmp_path / "folder").mkdir()
    for name in ("report.py", "folder/__main__.py"):
        (tmp_path / name).write_text(REPORT)
    done = python(*LAUNCH, *program, "--help", "two words")
    assert done.stdout == "__main__ ['--help', 'two words'] rushlight tensor(2.)\n"


def test_needs_no_pytorch(python, tmp_path):
    shutil.rmtree(tmp_path / "site")
    assert "rushlight" in python(*LAUNCH, "-c", REPORT).stdout


def test_a_script_imports_its_neighbours(python, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/model.py").write_text("from torch import ones")
    (tmp_path / "app/train.py").write_text("import model; print(model.ones(1), __file__)")
    done = python(*LAUNCH, "app/train.py")
    assert done.stdout == f"tensor([1.]) {tmp_path / 'app/train.py'}\n"


def test_torch_and_its_submodules_are_rushlights_own(python):
    code = """
import importlib.util, rushlight, torch, torch._C, torch.autograd
from torch.autograd import grad
print(torch is rushlight, torch._C is rushlight._C, grad is rushlight.autograd.grad)
print(torch.autograd.__name__, type(torch.ones(1)))
"""
    done = python(*LAUNCH, "-c", code)
    assert done.stdout == "True True True\nrushlight.autograd <class 'torch.Tensor'>\n"


def test_a_missing_submodule_is_not_taken_from_pytorch(python):
    done = python(*LAUNCH, "-c", "import torch.only_in_pytorch", status=1)
    assert "ModuleNotFoundError" in done.stderr


def test_a_plain_import_does_not_shadow_torch(python):
    assert python("-c", "import rushlight, torch; print(torch.STAND_IN)").stdout == "True\n"


def test_the_exit_status_is_the_programs(python):
    assert python(*LAUNCH, "-c", "raise SystemExit(7)", status=7).stderr == ""


def test_a_traceback_shows_only_the_programs_frames(python, tmp_path):
    (tmp_path / "broken.py").write_text("import torch\ntorch.ones(2)[5]\n")
    report = python(*LAUNCH, "broken.py", status=1).stderr
    assert report.count('File "') == 1
    assert 'broken.py", line 2' in report
    assert "IndexError" in report


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "usage"), (["absent.py"], "absent.py"), (["-m"], "argument"), (["--fast"], "--fast")],
)
def test_usage_errors(arguments, words, python):
    assert words in python(*LAUNCH, *arguments, status=2).stderr


def test_version(python):
    assert rushlight.__version__ in python(*LAUNCH, "--version").stdout


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
@pytest.mark.parametrize("program", [["workers.py"], ["-m", "workers"]], ids=["script", "module"])
def test_workers_get_rushlight_too(program, method, python, tmp_path):
    (tmp_path / "workers.py").write_text(WORKERS)
    assert python(*LAUNCH, *program, method, "__main__", "torch").stdout == "[(True, 3.0)]\n"


def test_a_zipped_application(python, tmp_path):
    with zipfile.ZipFile(tmp_path / "app.pyz", "w") as archive:
        archive.writestr("__main__.py", "import sys, torch; print(torch.__spec__.name, sys.argv)")
    assert python("-m", "rushlight", "--", "app.pyz", "x").stdout == "rushlight ['app.pyz', 'x']\n"


def test_importing_from_gradcheck_keeps_the_function(python):
    code = "import torch.autograd.gradcheck; print(callable(torch.autograd.gradcheck))"
    assert python("-m", "rushlight", "-c", code).stdout == "True\n"


def test_pickles_name_only_pytorchs_modules(python):
    code = """
import io, pickle, torch
x = pickle.dumps([torch.ones(2), torch.nn.Parameter(torch.ones(1))])
torch.save(torch.nn.utils.spectral_norm(torch.nn.Linear(2, 2)), file := io.BytesIO())
print(b"rushlight" in x + file.getvalue(), pickle.loads(x)[0].tolist())
"""
    assert python("-m", "rushlight", "-c", code).stdout == "False [1.0, 1.0]\n"
