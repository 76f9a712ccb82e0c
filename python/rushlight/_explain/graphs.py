"""`graph`, and its result as text, DOT and SVG."""

from __future__ import annotations

import contextlib
import operator
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Iterable, Mapping

from rushlight._core._tensor import Tensor
from rushlight._explain import scope, steps, words

_MOST_INPUTS = 8
_BOX_LETTERS = 48
_FONT = 'fontname="Courier" fontsize=10'
_LEAF, _OP, _ROOT, _PROBLEM = "#d6e6f7", "#f1f2f4", "#d5efdb", "#f8d9e1"


class Graph:
    """An autograd graph as it was when `graph` was called. It keeps no tensor alive."""

    def __init__(self, summary: list[str], numbered: dict[int, steps.Step]) -> None:
        self._summary = summary
        self._steps = numbered

    def text(self) -> str:
        """The steps in the order in which they ran."""
        margin = len(f"#{len(self._steps)}")
        lines = list(self._summary)
        for number, step in self._steps.items():
            inputs = [f"#{n}.{output}" if output else f"#{n}" for n, output in step.inputs]
            inputs = words.first_few(inputs, _MOST_INPUTS) + ["..."] * step.has_hidden_inputs
            call = step.op if step.is_leaf else f"{step.op}({', '.join(inputs)}) ->"
            names = f"{step.names} = " if step.names else ""
            lines.append(f"{f'#{number}':{margin}} {names}{call} {step.types}")
            line = f"{step.location}: {step.source}" if step.source else step.location
            notes = [line, *step.saved, *(f"! {p}" for p in step.problems)]
            lines += [f"{'':{margin}}   {note}" for note in notes]
        return "\n".join(lines)

    def dot(self) -> str:
        """The graph in Graphviz's language. Arrows point the way that the forward pass went."""
        lines = [
            "digraph {",
            f"  graph [label={_quoted(self._summary)} labeljust=l ranksep=0.3 {_FONT}]",
            f'  node [shape=box style="rounded,filled" color="#8c959f" {_FONT}]',
            f'  edge [color="#656d76" arrowsize=0.7 {_FONT}]',
        ]
        for number, step in self._steps.items():
            colour = _LEAF if step.is_leaf else _ROOT if step.is_root else _OP
            colour = _PROBLEM if step.problems else colour
            lines.append(f'  {number} [label={_quoted(_label(step))} fillcolor="{colour}"]')
            for source, output in dict.fromkeys(step.inputs):
                note = f' [label=" output {output}"]' if output else ""
                lines.append(f"  {source} -> {number}{note}")
            if step.has_hidden_inputs:
                lines.append(f'  more{number} [label="..." shape=plain style=""]')
                lines.append(f"  more{number} -> {number} [style=dashed]")
        return "\n".join([*lines, "}\n"])

    def svg(self) -> str:
        """A picture, drawn by Graphviz's `dot` program."""
        program = shutil.which("dot")
        if program is None:
            raise RuntimeError(
                "graph: svg() needs Graphviz, but its `dot` program is not on the PATH;"
                " install Graphviz, or use text() or dot()"
            )
        done = subprocess.run([program, "-Tsvg"], input=self.dot().encode(), capture_output=True)
        if done.returncode != 0:
            raise RuntimeError(f"graph: Graphviz failed: {done.stderr.decode(errors='replace')}")
        return done.stdout.decode()

    __repr__ = text

    def _repr_svg_(self) -> str | None:
        return self.svg() if shutil.which("dot") else None  # a notebook then shows the text


def graph(
    *roots: Tensor,
    names: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] = (),
    limit: int | None = 60,
) -> Graph:
    """Show the graph that backward would run: its shapes, saved tensors and source lines.

    The result prints as text, and a notebook shows it as a picture if Graphviz is installed.
    Tensors go by `names`, or else by the caller's variables and their modules' parameter names.
    In a graph of more than `limit` nodes, those that a line repeats are shown as one step, and at
    most `limit` steps are shown.
    """
    pairs = names.items() if isinstance(names, Mapping) else names
    given = list(pairs) if isinstance(pairs, Iterable) else [pairs]
    if not roots:
        raise TypeError("graph: needs at least one tensor")
    if not all(isinstance(entry, tuple) and len(entry) == 2 for entry in given):
        raise TypeError("graph: names must be a dict of tensors, or pairs of a name and a tensor")
    for tensor in (*roots, *(tensor for _, tensor in given)):
        if not isinstance(tensor, Tensor):
            raise TypeError(f"graph: takes tensors, not {type(tensor).__name__}")
    if limit is not None and operator.index(limit) < 1:
        raise ValueError(f"graph: limit must be at least 1, or None for no limit, not {limit}")
    if not all(root.requires_grad for root in roots):
        raise RuntimeError(
            "graph: the tensor does not require grad, so nothing was recorded. Set"
            " requires_grad=True on what it is computed from, and check for no_grad() or detach()"
        )
    by_node = _by_node(scope.named_tensors(sys._getframe(1))) | _by_node(given)
    return Graph(*steps.outline(roots, by_node, limit))


def _by_node(named: Iterable[tuple[str, Tensor]]) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    for name, tensor in named:
        if tensor.requires_grad:
            with contextlib.suppress(RuntimeError):  # a view that autograd cannot follow
                found.setdefault(steps.node_number(tensor), []).append(words.printable(name))
    return found


def _label(step: steps.Step) -> list[str]:
    """Kept narrow, because a model's leaves stand side by side."""
    if step.is_leaf:
        lines = [step.names or f"{step.op} at {step.location}", step.types]
    else:
        names = f"{step.names} = " if step.names else ""
        lines = [f"{names}{step.op}: {step.types}", step.location, step.source]
    lines += [*step.saved, *step.problems]
    return [
        part for line in lines for part in textwrap.wrap(line, _BOX_LETTERS, subsequent_indent="  ")
    ]


def _quoted(lines: Iterable[str]) -> str:
    """A label in which nothing is markup. Graphviz reads HTML's entities even between quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "".join(line.translate(escapes) + "\\l" for line in lines) + '"'
