"""The first cases of each fuzzer. `make fuzz` runs many more, under AddressSanitizer."""

import os
import re
import sys

import pytest

from fuzz import HARNESSES
from helpers import TESTS

pytestmark = [pytest.mark.once, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

CASES = 3000


@pytest.mark.parametrize("name", HARNESSES)
def test_fuzzer(name, python):
    search_path = [str(TESTS), os.environ.get("PYTHONPATH", "")]
    options = ["--only", name, "--cases", str(CASES)]
    report = python("-m", "fuzz", *options, PYTHONPATH=os.pathsep.join(search_path)).stdout
    accepted, refused = map(int, re.search(r"(\d+) accepted, (\d+) refused", report).groups())
    assert accepted + refused == CASES
    assert min(accepted, refused) > CASES / 10, "the cases no longer reach both outcomes"
