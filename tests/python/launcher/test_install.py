"""`--install-as-torch`, in an environment that has only Rushlight."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

import rushlight

pytestmark = pytest.mark.once

INSTALL = "-m", "rushlight", "--install-as-torch"
REPORT = """
import importlib.metadata, sys, torch.nn, torchvision
print(torch is sys.modules["rushlight"], torch.__version__, importlib.metadata.version("torch"))
"""


class Environment:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python = folder / "bin/python"
        (self.packages,) = folder.glob("lib/*/site-packages")
        (self.packages / "rushlight.pth").write_text(str(Path(rushlight.__file__).parents[1]))

    def run(self, *arguments, status=0):
        done = subprocess.run([self.python, *arguments], capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def pip(self, *arguments):
        command = [sys.executable, "-m", "pip", "--python", self.python, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def describe(self, name, version, *lines):
        (folder := self.packages / f"{name}-{version}.dist-info").mkdir()
        fields = "Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *lines
        (folder / "METADATA").write_text("\n".join(fields))

    def files(self):
        return sorted(self.python.parents[1].rglob("*"))


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "a folder")


def test_python_and_pip_take_it_for_pytorch_until_it_is_uninstalled(environment):
    environment.describe("model", "1", "Requires-Dist: torch==2.14.1", "Requires-Dist: torchvision")
    before = environment.files()
    for _ in range(2):
        environment.run(*INSTALL)
    assert environment.run("-c", REPORT) == "True 2.14.1+rushlight 2.14.1+rushlight\n"
    assert "No broken" in environment.pip("check")
    torchrun = environment.python.with_name("torchrun")
    assert b"--nproc-per-node" in subprocess.check_output([torchrun, "--help"])
    environment.pip("uninstall", "--yes", "torch", "torchvision")
    assert environment.files() == before


def test_a_real_pytorch_is_left_alone(environment):
    environment.describe("torch", "2.9.0")
    before = environment.files()
    assert "pip uninstall torch" in environment.run(*INSTALL, status=2)
    assert environment.files() == before


def test_a_package_that_pip_does_not_know_is_left_alone(environment):
    (environment.packages / "torch").mkdir()
    (mine := environment.packages / "torch/__init__.py").write_text("MINE = True")
    assert "in the way" in environment.run(*INSTALL, status=2)
    assert mine.read_text() == "MINE = True"


def test_it_says_when_rushlight_has_gone(environment):
    environment.run(*INSTALL)
    (environment.packages / "rushlight.pth").unlink()
    assert "no longer installed" in environment.run("-I", "-c", "import torch", status=1)


def test_the_launcher_answers_for_the_distribution(environment):
    assert environment.run("-m", "rushlight", "-c", REPORT) == "True 2.14.1 2.14.1+rushlight\n"


def test_check_follows_imports_into_a_library(environment, tmp_path):
    (environment.packages / "models.py").write_text("import torch\nLayer = torch.nn.Invented\n")
    (program := tmp_path / "app.py").write_text("import models")
    assert "torch.nn.Invented" in environment.run("-m", "rushlight", "--check", program, status=1)
