"""A recorded program as a function of one number, under transforms that are nested.

Each is held to a loop over ordinary backward passes, which the replay holds to PyTorch.
"""

from collections.abc import Callable, Iterator
from typing import Any

from programs.state import TENSOR_NAME, Record

SCALES = [[1.0, 1.001, 0.999], [0.9995, 1.0005, 1.0]]  # within the programs' margins


def as_function(torch: Any, records: list[Record]) -> Callable[[Any], Any]:
    """The number scales each float that is made from nothing, and the result sums all floats."""
    lines = [x["source"] for x in records if "raises" not in x and ".backward(" not in x["source"]]

    def function(scale: Any) -> Any:
        scope: dict[str, Any] = {"torch": torch}
        for line in lines:
            exec(
                line.replace(".requires_grad_()", "").replace(
                    "requires_grad=True", "requires_grad=False"
                ),
                scope,
            )
            target, *others = TENSOR_NAME.findall(line)
            if not others and line.startswith(f"{target} = ") and scope[target].is_floating_point():
                scope[target] = scope[target] * scale.to(scope[target].dtype)
        floats = [
            x for name, x in scope.items() if TENSOR_NAME.fullmatch(name) and x.is_floating_point()
        ]
        return sum(((x.double() / 8).sin().sum() for x in floats), scale)

    return function


def by_loop(torch: Any, function: Callable[[Any], Any], scales: Any) -> Any:
    """The value and two derivatives at each scale."""
    rows = []
    for scale in scales.flatten():
        x = scale.clone().requires_grad_()
        value = function(x)
        (slope,) = torch.autograd.grad(value + x**2, x, create_graph=True)
        (bend,) = torch.autograd.grad(slope, x)
        rows.append(torch.stack([value, slope - 2 * x, bend - 2]).detach())
    return torch.stack(rows).T.reshape(3, *scales.shape)


def nestings(
    torch: Any, f: Callable[[Any], Any]
) -> Iterator[tuple[str, int, Callable[[Any], Any]]]:
    """Functions of a matrix of scales, each with the order of the derivative that it gives."""
    vmap = torch.func.vmap

    def grad(function: Any) -> Any:
        return torch.func.grad(lambda x: function(x).sum())

    def jvp(function: Any) -> Any:
        return lambda x: torch.func.jvp(function, (x,), (torch.ones_like(x),))[1]

    yield "vmap vmap", 0, vmap(vmap(f))
    yield "vmap vmap grad", 1, vmap(vmap(grad(f)))
    yield "vmap grad vmap", 1, vmap(grad(vmap(f)))
    yield "jvp vmap vmap", 1, jvp(vmap(vmap(f)))
    yield "grad vmap jvp vmap", 2, grad(vmap(jvp(vmap(f))))
    yield "vmap jvp grad vmap", 2, vmap(jvp(grad(vmap(f))))
    yield "vmap jvp vmap jvp", 2, vmap(jvp(vmap(jvp(f))))
    yield "grad grad vmap vmap", 2, grad(grad(vmap(vmap(f))))


def nesting_failure(torch: Any, records: list[Record]) -> str:
    function = as_function(torch, records)
    scales = torch.tensor(SCALES, dtype=torch.float64)
    try:
        wanted = by_loop(torch, function, scales)
    except RuntimeError:  # now that every float is differentiated, a write spoils the graph
        return ""
    if not wanted.isfinite().all():
        return ""
    is_coarse = any("float16" in record["source"] for record in records)
    tolerance = (5e-2 if is_coarse else 1e-4) * (1 + wanted.abs().max().item())
    for name, order, nested in nestings(torch, function):
        try:
            if not torch.allclose(got := nested(scales), wanted[order], 0, tolerance):
                return f"{name}: got {got.tolist()}, expected {wanted[order].tolist()}"
        except Exception as error:
            return f"{name}: {error!r}"
    return ""
