"""Runs each scenario in stress/ in a process of its own, where a crash or a hang fails one test."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from helpers import TESTS
from stress import SCENARIOS

pytestmark = pytest.mark.once

# Only against hangs: no scenario takes more than a few seconds.
TIMEOUT_SECONDS = 300


def run(name, log):
    """The scenario's exit status, or None if it hung."""
    child = subprocess.Popen(
        [sys.executable, "-X", "faulthandler", "-m", "stress", name],
        cwd=TESTS,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )
    try:
        return child.wait(TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)  # the scenario and whatever it forked
        child.wait()


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, tmp_path):
    scenario = SCENARIOS[name]
    if scenario.linux_only and sys.platform != "linux":
        pytest.skip("needs Linux's memory cap or /proc")
    log = tmp_path / "output"
    for _ in range(scenario.runs):
        with log.open("wb") as file:
            status = run(name, file)
        ending = "hung" if status is None else f"ended with status {status}"
        assert status == 0, f"{ending}\n{log.read_text(errors='replace')}"
