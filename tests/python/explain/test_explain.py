"""`shares_memory`, `explain`, and the diagrams in errors about shapes."""

import gc
import itertools
import random
import re
import weakref

import numpy as np
import pytest

import rushlight as torch
from helpers import svg_texts

DTYPES = (torch.uint8, torch.int16, torch.float32, torch.float32, torch.complex128)
NAMES = ["<script>alert(1)</script>", 'a" b\\', "&lt; & ]]>", "two\nlines\x1b[2J\0\ud800", "权重"]


def random_view(rng, memory, dtype):
    """Any strides that stay inside the memory: negative, zero and overlapping ones too."""
    flat = memory.view(dtype)
    while True:
        sizes = [rng.choice([1, 2, 2, 3, 4, 5]) for _ in range(rng.randrange(5))]
        strides = [rng.randint(-13, 13) for _ in sizes]
        reaches = [(size - 1) * stride for size, stride in zip(sizes, strides, strict=True)]
        low, high = -sum(min(r, 0) for r in reaches), len(flat) - sum(max(r, 0) for r in reaches)
        if low < high:
            return flat.as_strided(sizes, strides, rng.randrange(low, high))


def bytes_by_index(tensor):
    width = tensor.element_size()
    found = {}
    for index in itertools.product(*map(range, tensor.shape)):
        position = tensor.storage_offset() + int(np.dot(index, tensor.stride()))
        found[index] = set(range(position * width, (position + 1) * width))
    return found


def bytes_of(tensor):
    return set().union(*bytes_by_index(tensor).values())


def test_shares_memory_agrees_with_listing_the_bytes():
    rng, memory, answers = random.Random(0), torch.empty(320, dtype=torch.uint8), []
    for _ in range(1500):
        a, b = (random_view(rng, memory, rng.choice(DTYPES)) for _ in range(2))
        answers.append(bool(bytes_of(a) & bytes_of(b)))
        assert torch.shares_memory(a, b) == torch.shares_memory(b, a) == answers[-1]
    assert 300 < sum(answers) < 1200


def test_shares_memory_agrees_with_numpy_on_huge_views():
    rng, answers = random.Random(1), []
    # A terabyte that nothing reads.
    array = np.lib.stride_tricks.as_strided(
        np.zeros(1, np.float32), (6007, 7001, 6500), (4 * 7001 * 6500, 4 * 6500, 4)
    )
    tensor = torch.from_numpy(array)
    for _ in range(300):
        keys = [
            tuple(slice(rng.randrange(6000), None, rng.choice([1, 2, 6, -4, 97])) for _ in range(3))
            for _ in range(2)
        ]
        answers.append(np.shares_memory(array[keys[0]], array[keys[1]]))
        assert torch.shares_memory(tensor[keys[0]], tensor[keys[1]].mT) == answers[-1]
    assert 30 < sum(answers) < 270


def test_shares_memory_tells_storages_apart(device):
    x = torch.zeros(4, 6, device=device)
    assert torch.shares_memory(x, x.data) and torch.shares_memory(x[1], x[:, 2])
    assert not torch.shares_memory(x[:, ::2], x[:, 1::2])
    assert not torch.shares_memory(x, x.clone()) and not torch.shares_memory(x, x[:0])


def test_two_storages_over_one_array():
    array = np.zeros(10)
    front, back, odd = map(torch.from_numpy, (array[:6:2], array[4:], array[1::2]))
    assert torch.shares_memory(front, back) and not torch.shares_memory(front, odd)
    assert "front and back share 1 element: back[0] is front[2]" in str(torch.explain(front, back))


def test_quantized_tensors():
    q = torch.quantize_per_tensor(torch.ones(6), 0.1, 0, torch.qint32)
    assert torch.shares_memory(q, q[2:]) and not torch.shares_memory(q[:2], q[2:])
    assert "q and tail share 4 elements" in str(torch.explain(q, tail=q[2:]))


def test_the_map_and_the_count_agree_with_listing_the_bytes():
    rng, memory = random.Random(2), torch.empty(160, dtype=torch.uint8)
    for _ in range(60):
        a, b = (random_view(rng, memory, torch.float32) for _ in range(2))
        text = str(torch.explain(a, b))
        bands = text.split("\n\n")[1:-1]
        for row, tensor in enumerate((a, b), 1):
            cells = [cell for band in bands for cell in band.splitlines()[row].split()[1:]]
            owners = bytes_by_index(tensor)
            assert len(cells) == 40
            for position, cell in enumerate(cells):
                here = [index for index, used in owners.items() if 4 * position in used]
                first = (",".join(map(str, here[0])) or "()") if here else "."
                assert cell == first + "+" * (len(here) > 1)
        shared = len(bytes_of(a) & bytes_of(b)) // 4
        assert (f"share {shared} element" if shared else "share nothing") in text
        assert "".join(bands).count("^") == shared


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda x: x[:1, :, :, :], "  contiguous"),
        (lambda x: x[:0].mT, "  contiguous"),
        (lambda x: x.mT, "(permuted): dimension 3 has stride 5, not 1"),
        (lambda x: x[:, :2], "(with gaps): dimension 0 has stride 60, not 40"),
        (lambda x: x[::-1], "(reversed): dimension 0 has stride -60, not 60"),
        (lambda x: x[0].expand(7, 3, 4, 5), "(expanded): dimension 0 has stride 0, not 60"),
        (lambda x: x.view(-1).unfold(0, 3, 1), "(overlapping): dimension 0 has stride 1, not 3"),
        (lambda x: x.contiguous(memory_format=torch.channels_last), "(channels_last)"),
    ],
)
def test_says_why_a_tensor_is_not_contiguous(make, reason, device):
    assert reason in str(torch.explain(make(torch.zeros(2, 3, 4, 5, device=device))))


def test_place_in_autograd():
    leaf = torch.ones(2, requires_grad=True)
    result = leaf.exp().mul_(2)
    result.retain_grad()
    piece = result.split(1)[0]
    text = str(torch.explain(leaf, result, plain=leaf.detach()))
    assert "a leaf that requires grad; its grad is None" in text and "needs no gradient" in text
    assert re.search(r"MulBackward0 at \S*test_explain.py:\d+; retains its grad; written", text)
    result.add_(1)
    assert "autograd refuses it" in str(torch.explain(piece))


def test_mixed_widths_are_counted_in_bytes():
    whole = torch.zeros(3, dtype=torch.complex64)
    text = str(torch.explain(whole, imag=whole.imag))
    assert "6 positions of 4 bytes" in text
    assert "whole and imag share 12 bytes: imag[0] overlaps whole[0]" in text


@pytest.mark.parametrize(
    "make",
    [
        lambda: [(x := torch.empty(20_000, 10_000, dtype=torch.uint8))[::3, ::7], x.T[5:, ::-2]],
        lambda: [(x := torch.ones(())).expand(2**30, 2**30), x],
        lambda: [(x := torch.ones([1] * 126 + [2, 3])), x.mT],
        lambda: [(x := torch.ones(2**20)).unfold(0, 2**19, 1), x[5]],
        lambda: [(x := torch.ones(0, 3)), x.T, torch.ones(4)[4:]],
    ],
    ids=["large", "expanded", "many dimensions", "overlapping", "empty"],
)
def test_extreme_tensors_stay_short(make):
    explanation = torch.explain(*make())
    assert len(str(explanation).splitlines()) < 30
    assert len(svg_texts(explanation._repr_svg_())) < 200


@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
def test_names_stay_text(name):
    x = torch.ones(3)
    explanation = torch.explain(x, **{name: x[1:]})
    shown = name if name.isprintable() else repr(name)[1:-1]
    assert f"x and {shown} share 2 elements" in str(explanation)
    assert shown in svg_texts(explanation.svg())


def test_an_explanation_keeps_nothing_alive():
    tensors = [torch.ones(3)]
    watcher, explanation = weakref.ref(tensors[0]), torch.explain(*tensors)
    tensors.clear()
    gc.collect()
    assert watcher() is None and "tensor1" in str(explanation)


def test_mistaken_arguments():
    with pytest.raises(TypeError, match="at least one"):
        torch.explain()
    with pytest.raises(TypeError, match="not list"):
        torch.explain([torch.ones(1)])
    with pytest.raises(TypeError, match="shares_memory"):
        torch.shares_memory(torch.ones(1), np.ones(1))


def ones(*size):
    return torch.ones(size)


@pytest.mark.parametrize(
    ("mistake", "diagram"),
    [
        (lambda: ones(2, 30, 4) * ones(5, 1), ["[2, 30, 4]", "   [ 5, 1]", "    ^^"]),
        (lambda: ones(2, 3) + ones(3, 2), ["[2, 3]", "[3, 2]", " ^  ^"]),
        (lambda: ones(3).add_(ones(2, 3)), ["from [2, 3]", "to      [3]", "      ^"]),
        (lambda: ones().copy_(ones(2)), ["from [2]", "to   []", "      ^"]),
        (lambda: ones(2, 1).expand(3, 4), ["from [2, 1]", "to   [3, 4]", "      ^"]),
        (lambda: ones(2, 3) @ ones(4, 5), ["[2, 3]", "   [4, 5]", "    ^"]),
        (lambda: ones(3).dot(ones(4)), ["[3]", "[4]", " ^"]),
        (lambda: ones(7, 2, 3) @ ones(8, 3, 5), ["[7, 2, 3]", "[8,    3, 5]", " ^"]),
        (lambda: ones(1, 2, 3).bmm(ones(8, 3, 5)), ["[1, 2, 3]", "[8,    3, 5]", " ^"]),
        (lambda: torch.nn.Linear(4, 5)(ones(2, 3)), ["[2, 3]", "[5, 4]", "    ^"]),
    ],
)
def test_errors_line_the_shapes_up(mistake, diagram):
    with pytest.raises(RuntimeError) as caught:
        mistake()
    assert str(caught.value).split("\n  ")[1:] == diagram


def test_a_failed_view_names_exactly_the_dimensions_that_cannot_merge():
    rng, memory, failures = random.Random(3), torch.empty(400), 0
    for _ in range(500):
        x = random_view(rng, memory, torch.float32)
        cut = rng.randint(0, x.dim())
        try:
            x.view(x.shape[:cut].numel(), -1)
        except RuntimeError as error:
            failures += 1
            named = re.findall(r"dimensions (\d) and (\d) cannot merge", str(error))
        else:
            named = []
        moving = [dim for dim in range(x.dim()) if x.shape[dim] > 1]
        assert named == [
            (str(a), str(b))
            for a, b in itertools.pairwise(moving)
            if not a < cut <= b and x.stride(a) != x.stride(b) * x.size(b)
        ]
    assert failures > 50
