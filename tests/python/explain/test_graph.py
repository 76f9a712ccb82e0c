"""`graph`, and the source lines that it and autograd's errors name."""

import _thread
import gc
import queue
import re
import shutil
import threading
import weakref

import pytest

import rushlight as torch
from helpers import svg_texts
from rushlight import nn
from rushlight.utils.checkpoint import checkpoint

pytestmark = pytest.mark.once

NAMES = ["<b>x</b>", '"]; 1 -> 1 [URL="x', "\\N \\l \\", "&lt; &amp; & {a|b}", "a\nb\x1b\0", "权重"]


@pytest.fixture
def graphviz(need):
    need("graphviz", shutil.which("dot"))


def leaf(*size):
    return torch.ones(size, requires_grad=True)


def cited(run):
    """The text of each line that the error names."""
    with pytest.raises(RuntimeError) as caught:
        run()
    return re.findall(r"\n  [\w ]+ at \S*test_graph.py:\d+: (.*)", str(caught.value))


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x.mul_(2))
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad + 0 * ctx.saved_tensors[0]


@pytest.mark.parametrize(
    "write",
    [
        lambda y: y.add_(1),
        lambda y: y[1:].zero_(),
        lambda y: y.__setitem__([0], 5.0),
        lambda y: torch.neg(torch.ones(3), out=y.detach()),
        lambda y: nn.init.normal_(y),
        lambda y: nn.functional.relu(y, inplace=True),
    ],
)
def test_an_overwritten_value_names_both_lines(write):
    y = leaf(3).exp()
    loss = y.sum()
    write(y)
    saved, overwritten = cited(loss.backward)
    assert saved == "y = leaf(3).exp()"
    assert overwritten.startswith("lambda y:")


def test_the_first_write_is_blamed_and_saving_again_does_not_forget_it():
    y = leaf(3).exp()
    y += 1
    y += 2
    loss = (y * y).sum()
    assert cited(loss.backward) == ["y = leaf(3).exp()", "y += 1"]


def test_lines_inside_the_package_are_passed_over():
    net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
    optimizer = torch.optim.Adam(net.parameters())
    loss = net(torch.ones(2)).sum()
    loss.backward(retain_graph=True)
    optimizer.step()
    assert cited(loss.backward) == ["loss = net(torch.ones(2)).sum()", "optimizer.step()"]


def test_lines_of_writes_to_views_and_of_custom_functions():
    y = leaf(3) * 2
    y[:2].exp_()
    y.add_(1)
    assert cited(y.sum().backward) == ["y[:2].exp_()", "y.add_(1)"]
    z = Double.apply(leaf(3) * 2)
    z.neg_()
    assert cited(z.sum().backward) == ["z = Double.apply(leaf(3) * 2)", "z.neg_()"]


def tanh_of_view(x):
    x = x.clone()
    x[:1].tanh_()
    return x


def plain_tanh(x):
    return x.tanh()


@pytest.mark.parametrize(
    ("forward", "line"),
    [
        (plain_tanh, "return x.tanh()"),
        (tanh_of_view, "x[:1].tanh_()"),
        (lambda x: checkpoint(plain_tanh, x, use_reentrant=False), "return x.tanh()"),
    ],
)
def test_a_second_backward_names_the_first(forward, line):
    x = leaf(2)
    loss = forward(x).sum()
    loss.backward(retain_graph=True)
    torch.autograd.grad(loss, x)
    for _ in range(2):
        assert cited(loss.backward) == [line, "torch.autograd.grad(loss, x)"]


def test_lines_of_generators_and_threads():
    def results():
        yield leaf(1).exp()

    def write(y):
        y.zero_()

    y = next(results())
    thread = threading.Thread(target=write, args=(y,))
    thread.start()
    thread.join()
    assert cited(y.backward) == ["yield leaf(1).exp()", "y.zero_()"]


def test_an_op_with_no_python_frame_around_it():
    results = queue.SimpleQueue()
    _thread.start_new_thread(list, (map(results.put, map(torch.exp, [leaf(1)])),))
    y = results.get(timeout=60)
    assert "an unknown line" in str(torch.graph(y))
    y.zero_()
    assert cited(y.backward) == ["y.zero_()"]


def test_lines_outlast_their_code_which_is_not_kept_for_good():
    x, results, watchers = leaf(1), [], []
    for number in range(10_000):
        code = compile("\n" * (number % 7) + "x.exp()", f"file{number % 5}\udcff", "eval")
        results.append(eval(code, {"x": x}))
        watchers.append(weakref.ref(code))
    assert sum(watcher() is not None for watcher in watchers) <= 4096
    for number in range(0, 10_000, 99):
        assert f"file{number % 5}\\udcff:{number % 7 + 1}" in str(torch.graph(results[number]))


def steps_of(graph):
    return [line for line in str(graph).splitlines() if line.startswith("#")]


def test_steps_have_names_inputs_and_shapes():
    net = nn.Linear(3, 4, bias=False)
    values, order = net.weight.mul(2).unbind()[:2]
    order = order.clone()
    order[:1].exp_()
    assert steps_of(torch.graph(values * order, names={"given": values})) == [
        "#1 net.weight = leaf float32[4, 3]",
        "#2 MulBackward0(#1) -> float32[4, 3]",
        "#3 given = UnbindBackward0(#2) -> float32[3], float32[3], float32[3], float32[3]",
        "#4 CloneBackward0(#3.1) -> float32[3]",
        "#5 order = CopySlices of ExpBackward0(#4) -> float32[3]",
        "#6 MulBackward0(#3, #5) -> float32[3]",
    ]


def test_saved_tensors_and_what_became_of_them():
    y = leaf(256).exp()
    loss = (y * y).sum()
    text = str(torch.graph(loss))
    assert "saved tensors hold 1.0 KiB" in text and "!" not in text
    assert "saved result float32[256]" in text and "saved 2 x float32[256]" in text
    loss.backward()
    text = str(torch.graph(loss))
    assert "hold 0 B" in text and len(re.findall(r"freed at .*: loss.backward\(\)", text)) == 2


def test_a_deep_graph_is_folded():
    h = leaf(1)
    for _ in range(10_000):
        h = h.sin()
    assert steps_of(torch.graph(h)) == [
        "#1 leaf float32[1]",
        "#2 9,999 x SinBackward0(#1, #2) -> float32[1]",
        "#3 h = SinBackward0(#2) -> float32[1]",
    ]
    assert len(steps_of(torch.graph(h, limit=None))) == 10_001


def test_a_large_model_folds_its_parameters_too():
    net = nn.Sequential(*[nn.Linear(2, 2) for _ in range(100)])
    leaves, layers = steps_of(torch.graph(net(torch.ones(1, 2))))
    assert "net.1.bias, and 196 more = 200 x leaf float32[2, 2] or float32[2]" in leaves
    assert layers == "#2 100 x AddmmBackward0(#1, #2) -> float32[1, 2]"


def test_a_graph_that_cannot_fold_keeps_its_root_and_its_fault():
    scope = {"h": leaf(1)}
    exec("h = bad = h.exp()\n" + "h = h + 1\n" * 500 + "bad.zero_()", scope)
    graph = torch.graph(scope["h"], limit=5)
    assert "Left out: 497 steps" in str(graph) and len(steps_of(graph)) == 5
    assert "overwritten at <string>:502" in str(graph) and "<string>:501" in str(graph)
    assert steps_of(graph)[1] == "#2 AddBackward0(...) -> float32[1]"


def test_a_graph_keeps_nothing_alive():
    results = [leaf(1).exp()]
    watcher, graph = weakref.ref(results[0].grad_fn), torch.graph(*results)
    results.clear()
    gc.collect()
    assert watcher() is None and "ExpBackward0" in str(graph)


@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
def test_names_stay_text(name, graphviz):
    x = leaf(1)
    function = type(name.replace("\0", ""), (Double,), {})
    graph = torch.graph(function.apply(x * 1), names=[(name, x)])
    shown = name if name.isprintable() else repr(name)[1:-1]
    assert steps_of(graph)[0] == f"#1 {shown} = leaf float32[1]"
    texts = svg_texts(graph._repr_svg_())
    assert shown in texts
    assert shown.replace("\\x00", "") + "Backward: float32[1]" in texts
    assert graph.svg().count('class="edge"') == 2


def test_without_graphviz(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    graph = torch.graph(leaf(1).exp(), names={})
    assert graph._repr_svg_() is None and "1 -> 2" in graph.dot()
    with pytest.raises(RuntimeError, match="needs Graphviz"):
        graph.svg()


@pytest.mark.parametrize(
    ("call", "kind", "phrase"),
    [
        (lambda: torch.graph(), TypeError, "at least one"),
        (lambda: torch.graph(1.0), TypeError, "not float"),
        (lambda: torch.graph(leaf(1), names=["x"]), TypeError, "names must"),
        (lambda: torch.graph(leaf(1), limit=0), ValueError, "limit"),
        (lambda: torch.graph(torch.ones(1)), RuntimeError, "does not require grad"),
    ],
)
def test_mistaken_arguments(call, kind, phrase):
    with pytest.raises(kind, match=phrase):
        call()


def test_names_of_the_wrong_type_are_refused():
    with pytest.raises(TypeError, match="names must be a dict"):
        torch.graph(torch.ones(1, requires_grad=True), names=None)
