"""What each release stored opens whole. A release's own build wrote its files in fixtures/."""

import gzip
import io
import pickle

import pytest

import rushlight as torch
from checkpoint_sample import OLD_DTYPES, check
from helpers import TESTS

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore")]

FIXTURES = TESTS / "fixtures"


@pytest.fixture(scope="module", params=["0.1.0.pt.gz", "0.1.0.pickle.gz"])
def stored(request):
    file = io.BytesIO(gzip.decompress((FIXTURES / request.param).read_bytes()))
    return pickle.load(file) if "pickle" in request.param else torch.load(file, weights_only=False)


def test_tensors(stored):
    check(torch, stored["tensors"])


def test_layers_compute_and_print_what_they_did(stored):
    assert len(stored["calls"]) == 168
    for module, args, keywords, output, printed in stored["calls"]:
        torch.manual_seed(0)
        torch.testing.assert_close(module(*args, **keywords), output, msg=printed)
        assert repr(module) == printed


def test_optimizers_take_their_next_step(stored):
    for parameter, optimizer, _, expected in stored["runs"]:
        parameter.grad = torch.ones_like(parameter)
        optimizer.step()
        torch.testing.assert_close(parameter, expected)


def test_generators_and_distributions(stored):
    generator, draws = stored["generator"]
    assert torch.rand(2, generator=generator).equal(draws)
    for distribution, value, log_prob in stored["distributions"]:
        torch.testing.assert_close(distribution.log_prob(value), log_prob)


def test_the_old_format_and_plain_pickles_as_they_are_now_written():
    file = io.BytesIO(gzip.decompress((FIXTURES / "streams.bin.gz").read_bytes()))
    loaded = torch.load(file)
    assert repr(loaded) == repr(pickle.load(file))
    check(torch, loaded, OLD_DTYPES)


@pytest.mark.parametrize(
    ("module", "name"),
    [("_shapes", "einsum"), ("_grad_mode", "no_grad"), ("_unique", "unique"), ("_lu", "lu")],
)
def test_functions_that_were_pickled_under_a_former_path(module, name):
    assert pickle.loads(f"crushlight.{module}\n{name}\n.".encode()) is getattr(torch, name)
