"""Pytrees, futures, the profiler and the counter of operations."""

import collections
import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight as torch
from rushlight.utils import _pytree as pytree
from rushlight.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.once


def containers(inner):
    mappings = st.dictionaries(st.text(max_size=2), inner, max_size=3)
    lists = st.lists(inner, max_size=3)
    return lists | lists.map(tuple) | mappings | mappings.map(collections.OrderedDict)


@given(st.recursive(st.integers() | st.none(), containers))
def test_a_tree_is_its_leaves_and_its_spec(tree):
    leaves, spec = pytree.tree_flatten(tree)
    assert repr(pytree.tree_unflatten(leaves, spec)) == repr(tree)
    assert pytree.treespec_loads(pytree.treespec_dumps(spec)) == spec
    paths = [path for path, _ in pytree.tree_leaves_with_path(tree)]
    assert [pytree.key_get(tree, path) for path in paths] == leaves


def test_trees_of_different_shapes_are_not_mapped_together():
    assert pytree.tree_map(max, {"a": 1, "b": 4}, {"b": 3, "a": 2}) == {"a": 2, "b": 4}
    with pytest.raises(ValueError):
        pytree.tree_map(max, [1, 2], [1])


def test_a_future_passes_on_values_and_errors():
    first = torch.futures.Future()
    doubled, failed = first.then(lambda x: 2 * x.value()), first.then(lambda x: 1 / 0)
    threading.Thread(target=first.set_result, args=[3]).start()
    assert torch.futures.wait_all([first, doubled]) == [3, 6]
    with pytest.raises(Exception, match="division by zero"):
        failed.wait()


def test_the_profilers_trace_nests_ops_in_their_block(tmp_path):
    x = torch.ones(4, 4)
    with torch.profiler.profile() as session, torch.profiler.record_function("step"):
        torch.mm(x, x).relu()
    session.export_chrome_trace(str(tmp_path / "trace.json"))
    events = {
        x["name"]: x for x in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    }
    step, product, relu = (events[name] for name in ("step", "aten::mm", "aten::relu"))
    assert step["ts"] <= product["ts"] <= relu["ts"] <= step["ts"] + step["dur"]


def test_the_profiler_keeps_to_its_schedule():
    counts = []
    with torch.profiler.profile(
        schedule=torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2),
        on_trace_ready=lambda done: counts.extend(
            row.count for row in done.key_averages() if row.key == "aten::exp"
        ),
    ) as session:
        for _ in range(12):
            torch.ones(1).exp()
            session.step()
    assert counts == [2, 2]


def test_operations_are_counted():
    model = torch.nn.Sequential(torch.nn.Conv1d(2, 3, 4), torch.nn.Linear(5, 7))
    with FlopCounterMode(display=False) as counter:
        model(torch.ones(1, 2, 8))
    assert counter.get_total_flops() == 2 * (3 * 5 * 2 * 4 + 3 * 5 * 7)
