"""Generators, saved states, and the samplers beyond rand, randn and randint."""

import copy
import hashlib
import math
import pickle

import numpy as np
import pytest

import rushlight as torch
from helpers import to_numpy
from rushlight import empty


def ramp(*values):
    return torch.tensor(values)


# After manual_seed(0): a draw, PyTorch's values for it, and the randint(10**6) that comes next.
PINNED = [
    (lambda: empty(3).uniform_(-2, 5), [1.473796, 3.377553, -1.380658], 93760),
    (lambda: empty(3, dtype=torch.half).uniform_(1, 3), [1.992188, 2.537109, 1.176758], 93760),
    (lambda: empty(17).normal_(1, 2)[::8], [-1.25168, 1.936193, 2.863653], 585360),
    (lambda: empty(34)[::2].normal_(1, 2)[::8], [4.081992, -0.438515, -0.132635], 157822),
    (lambda: empty(2, 2).t().uniform_()[0], [0.496257, 0.088477], 848963),
    (lambda: torch.normal(ramp(0.0, 9), ramp(1.0, 2)), [1.540996, 8.413142], 848963),
    (lambda: torch.normal(1, 2, (2,)), [4.081992, 0.413142], 848963),
    (lambda: empty(2).random_(), [8325664, 12888472], 714933),
    (lambda: empty(2, dtype=torch.int32).random_(), [209652396, 398764591], 714933),
    (lambda: empty(2, dtype=torch.int32).random_(0, None), [398764591, 1478610112], 848963),
    (
        lambda: empty(2, dtype=torch.int64).random_(-(2**63), None),
        [-8322921849960486353, -5253828890213626688],
        848963,
    ),
    (lambda: torch.randint_like(empty(4), 3, 9), [5, 6, 8, 3], 848963),
    (lambda: empty(8).bernoulli_(0.7), [0, 0, 1, 0, 1, 0, 1, 1], 900056),
    (lambda: torch.bernoulli(torch.full((8,), 0.7)), [1, 0, 1, 1, 1, 1, 1, 0], 583497),
    (lambda: torch.bernoulli(torch.full((8,), 0.7).double()), [0, 0, 1, 0, 1, 0, 1, 1], 900056),
    (lambda: empty(3).exponential_(2), [1.754163, 0.615192, 0.307522], 255427),
    (lambda: empty(3).cauchy_(1, 2), [22.195459, 2.529535, 0.743401], 255427),
    (lambda: empty(20).log_normal_(0, 1)[::8], [4.669239, 0.487114, 0.567612], 133778),
    (lambda: empty(4).geometric_(0.2), [1, 2, 4, 1], 583497),
    (lambda: torch.poisson(ramp(0.0, 3, 9, 10, 500)), [0, 6, 9, 7, 520], 359896),
    (lambda: torch.binomial(ramp(5.0, 99, 99), ramp(0.4, 0.3, 0.9)), [4, 34, 89], 157822),
    (lambda: torch._standard_gamma(ramp(0.5, 1, 7)), [0.000789, 0.118984, 7.089402], 900056),
    (lambda: torch.multinomial(ramp(1.0, 2, 3, 4), 3), [2, 1, 3], 583497),
    (lambda: torch.multinomial(ramp(1.0, 2, 3, 4), 1, True), [2], 583497),
    (lambda: torch.multinomial(torch.rand(50000), 99, True)[-3:], [27992, 6537, 32742], 933302),
]


@pytest.mark.parametrize(("draw", "values", "following"), PINNED, ids=range(len(PINNED)))
def test_stream_matches_pytorch(draw, values, following):
    torch.manual_seed(0)
    assert draw().tolist() == pytest.approx(values, rel=0, abs=2e-6)
    assert torch.randint(10**6, ()).item() == following


def test_state_has_pytorchs_bytes():
    def digest():
        return hashlib.sha256(bytes(torch.get_rng_state().tolist())).hexdigest()[:16]

    torch.manual_seed(3)
    assert digest() == "76fe321e2dc1dfde"
    torch.rand(700)
    assert digest() == "55266bdc5bb11905"


@pytest.mark.parametrize("drawn", [0, 1, 619, 620, 621])
def test_state_restores_the_stream(device, drawn):
    generator = torch.Generator(device).manual_seed(5)
    torch.rand(drawn, generator=generator, device=device)
    torch.randn(1 if drawn else 0, generator=generator, device=device)  # leaves a spare value
    twins = [
        torch.Generator(device).set_state(generator.get_state()),
        generator.clone_state(),
        copy.deepcopy(generator),
        pickle.loads(pickle.dumps(generator)),
    ]
    expected = torch.randn(9, generator=generator, device=device)
    for twin in twins:
        assert twin.initial_seed() == 5
        assert twin.device == expected.device
        assert torch.equal(torch.randn(9, generator=twin, device=device), expected)


def test_damaged_states_are_refused():
    generator = torch.Generator()
    good = generator.get_state()
    for place, value in [
        (slice(8, 12), 0),
        (9, 200),
        (12, 0),
        (17, 9),
        (30, 1),
        (slice(24, None), 0),
    ]:
        state = good.clone()
        state[place] = value
        with pytest.raises(RuntimeError, match="Invalid mt19937 state"):
            generator.set_state(state)
    with pytest.raises(RuntimeError, match="5056"):
        generator.set_state(good[1:])
    for wrong in (good.float(), [1]):
        with pytest.raises(TypeError, match="ByteTensor"):
            generator.set_state(wrong)
    assert torch.equal(generator.get_state(), good)


def test_generators_leave_the_default_stream_alone():
    assert torch.manual_seed(1) is torch.default_generator is torch.random.default_generator
    before = torch.get_rng_state()
    own = {"generator": torch.Generator()}
    x = torch.ones(3)
    for draw in (torch.rand_like, torch.randn_like, torch.bernoulli, torch.poisson, torch.normal):
        draw(x, **own)
    for name in ("uniform_", "normal_", "random_", "bernoulli_", "cauchy_", "exponential_"):
        getattr(x, name)(**own)
    torch.multinomial(x, 2, **own)
    torch.randperm(4, **own)
    with torch.random.fork_rng(devices=[]):
        torch.rand(3)
    assert torch.equal(torch.get_rng_state(), before)


def test_device_streams(gpu):
    module = getattr(torch, gpu)
    state = module.get_rng_state()
    with torch.random.fork_rng(device_type=gpu):
        first = torch.rand(5, device=gpu)
    assert torch.equal(torch.rand(5, device=gpu), first)
    module.set_rng_state(state)
    assert torch.equal(torch.rand(5, device=gpu), first)
    with pytest.raises(RuntimeError, match="device type for generator"):
        torch.rand(1, device=gpu, generator=torch.Generator())
    with pytest.raises(RuntimeError, match="16 bytes"):
        module.set_rng_state(torch.get_rng_state())


# A sampler that is given a tensor to fill, and the mean and variance of what it draws.
MOMENTS = {
    "uniform": (lambda x: x.uniform_(2, 5), 3.5, 0.75),
    "normal": (lambda x: x.normal_(3, 2), 3, 4),
    "random": (lambda x: x.random_(2, 6), 3.5, 1.25),
    "bernoulli": (lambda x: x.bernoulli_(0.2), 0.2, 0.16),
    "exponential": (lambda x: x.exponential_(2), 0.5, 0.25),
    "small poisson": (lambda x: torch.poisson(x.fill_(3)), 3, 3),
    "large poisson": (lambda x: torch.poisson(x.fill_(50)), 50, 50),
    "gamma": (lambda x: torch._standard_gamma(x.fill_(0.7)), 0.7, 0.7),
    "binomial": (lambda x: torch.binomial(x.fill_(100), torch.full_like(x, 0.8)), 80, 16),
    "one category": (lambda x: torch.multinomial(x.fill_(1).view(-1, 4), 1), 1.5, 1.25),
    "categories": (lambda x: torch.multinomial(x[:4].fill_(1), 9999, True), 1.5, 1.25),
}


@pytest.mark.parametrize("name", MOMENTS)
def test_moments(device, name):
    draw, mean, variance = MOMENTS[name]
    torch.manual_seed(0)
    values = to_numpy(draw(empty(40000, device=device))).astype(np.float64)
    assert abs(values.mean() - mean) < 5 * math.sqrt(variance / values.size)
    assert values.var() == pytest.approx(variance, rel=0.08)


def test_multinomial_never_picks_a_zero_weight(device):
    weights = torch.tensor([[0, 1e-30, 0, 3e38, 3e38, 0]], device=device).expand(50, 6)
    assert {*torch.multinomial(weights, 9, True).flatten().tolist()} == {3, 4}
    assert all(sorted(row) == [1, 3, 4] for row in torch.multinomial(weights, 3).tolist())


def test_only_the_view_is_filled():
    base = torch.zeros(4, 6)
    base[1:, ::-2].uniform_(1, 2)
    assert (base > 0).sum().item() == (base[1:, 1::2] >= 1).sum().item() == 9
    assert base._version == 1


@pytest.mark.parametrize("part", [np.s_[:, ::2], np.s_[:, :]], ids=["gaps", "dense"])
def test_out_draws_as_the_in_place_form_does(part):
    def drawn(fill, dtype=torch.float32):
        torch.manual_seed(0)
        return fill(empty(8, 6, dtype=dtype)[part].T)

    normal = drawn(lambda x: x.normal_())
    assert torch.equal(drawn(lambda x: torch.randn(x.shape, out=x)), normal)
    assert torch.equal(drawn(lambda x: torch.normal(torch.zeros(x.shape), out=x)), normal)
    half = torch.full(normal.shape, 0.5)
    flips = drawn(lambda x: torch.bernoulli(half, out=x), torch.bool)
    assert torch.equal(flips, drawn(lambda x: x.bernoulli_(half), torch.bool))


def test_gradients_are_zero():
    x = torch.full((3,), 0.5, requires_grad=True)
    drawn = [torch.normal(x, x), torch.bernoulli(x), torch.poisson(x), (x * 2).uniform_()]
    sum([*drawn, empty(2, 3).bernoulli_(x)]).sum().backward()
    assert x.grad.tolist() == [0, 0, 0]
    with pytest.raises(RuntimeError, match="leaf"):
        x.normal_()


BAD_CALLS = [
    lambda x: x.uniform_(2, 1),
    lambda x: x.uniform_(0, math.inf),
    lambda x: x.uniform_(math.nan, 1),
    lambda x: x.normal_(0, -1),
    lambda x: x.random_(3, 3),
    lambda x: x.byte().random_(300),
    lambda x: x.bernoulli_(1.5),
    lambda x: x.bernoulli_(x * math.nan),
    lambda x: x.bernoulli_(x.expand(2, 3)),
    lambda x: x.exponential_(0),
    lambda x: x.long().exponential_(),
    lambda x: x.geometric_(1),
    lambda x: x.expand(2, 3).uniform_(),
    lambda x: torch.normal(x, -x),
    lambda x: torch.poisson(-x),
    lambda x: torch.multinomial(x, 4),
    lambda x: torch.multinomial(x, 3, out=x),
    lambda x: torch.multinomial(x * 0, 2, True),
    lambda x: torch.multinomial(x * math.inf, 1),
]


@pytest.mark.parametrize("call", BAD_CALLS, ids=range(len(BAD_CALLS)))
def test_a_refused_call_draws_and_writes_nothing(call):
    x = torch.ones(3)
    state = torch.get_rng_state()
    with pytest.raises(RuntimeError):
        call(x)
    assert x.tolist() == [1, 1, 1]
    assert torch.equal(torch.get_rng_state(), state)
