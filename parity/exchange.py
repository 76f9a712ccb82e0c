"""Pass tensors between PyTorch and Rushlight in one process, and check that nothing is copied.

Run it with a Python that has PyTorch, and give it our extension as built for that Python.
"""

import argparse
import gc
import importlib.util
import itertools
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

DTYPES = (
    *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex32", "complex64", "complex128"),
)
VIEWS: dict[str, Callable[[Any], Any]] = {
    "whole": lambda x: x,
    "permuted": lambda x: x.permute(2, 0, 1),
    "stepped": lambda x: x[1:, ::2, 1::2],
    "expanded": lambda x: x[0, :1].expand(5, 4),
    "overlapping": lambda x: x.view(-1).unfold(0, 5, 2),
    "0-d": lambda x: x[1, 2, 3],
}
# Each takes the receiving library, the sending one, and the tensor.
ROUTES: dict[str, Callable[[Any, Any, Any], Any]] = {
    "from_dlpack": lambda to, source, x: to.from_dlpack(x),
    "copy=False": lambda to, source, x: to.from_dlpack(x, copy=False),
    "capsule": lambda to, source, x: to.from_dlpack(source.to_dlpack(x)),
    "asarray": lambda to, source, x: to.asarray(source.to_dlpack(x)),
}


def import_rushlight(extension: Path) -> ModuleType:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
    spec = importlib.util.spec_from_file_location("rushlight._C", extension)
    if spec is None:
        raise SystemExit(f"{extension} is not an extension module")
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    return importlib.import_module("rushlight")


def values(tensor: Any, library: Any) -> Any:
    return tensor.to(library.complex128).tolist()


def shares_memory(to: Any, source: Any, route: str, dtype: str, view: str) -> bool:
    base = (source.arange(24) % 7).to(getattr(source, dtype)).view(2, 3, 4)
    sent = VIEWS[view](base)
    received = ROUTES[route](to, source, sent)
    is_alike = (
        isinstance(received, to.Tensor)
        and received.dtype is getattr(to, dtype)
        and (received.data_ptr(), received.stride()) == (sent.data_ptr(), sent.stride())
        and values(received, to) == values(sent, source)
    )
    base.copy_(source.ones(2, 3, 4))
    first = (0,) * sent.ndim
    received[first].zero_()
    sees_writes = values(sent[first], source) == 0 and values(received, to) == values(sent, source)
    return is_alike and sees_writes


def keeps_empty_shape(to: Any, source: Any, route: str) -> bool:
    return tuple(ROUTES[route](to, source, source.ones(3, 0, 2)).shape) == (3, 0, 2)


def watched(library: Any) -> tuple[Any, Callable[[], bool]]:
    """A tensor, and a test of whether its memory has been freed."""
    array = np.arange(6.0)
    owner = weakref.ref(array)

    def is_freed() -> bool:
        gc.collect(0)
        return owner() is None

    return library.from_numpy(array), is_freed


def outlives_sender(to: Any, source: Any, route: str) -> bool:
    """The memory lasts as long as any view of it, through a round trip, and on any thread."""
    sent, is_freed = watched(source)
    holder = [ROUTES[route](source, to, ROUTES[route](to, source, sent)[1:])[::2]]
    holder.append(ROUTES[route](to, source, holder.pop()))
    del sent
    survives = not is_freed() and holder[0].tolist() == [1, 3, 5]
    thread = threading.Thread(target=holder.clear)
    thread.start()
    thread.join()
    return survives and is_freed()


def frees_unused_capsule(source: Any) -> bool:
    sent, is_freed = watched(source)
    capsule = sent.__dlpack__(max_version=(1, 0))
    del sent
    survives = not is_freed()
    del capsule
    return survives and is_freed()


def copies_on_request(to: Any, source: Any) -> bool:
    sent = source.arange(3)
    received = to.from_dlpack(sent, copy=True)
    sent.zero_()
    return bool(received.tolist() == [0, 1, 2])


def refuses_gradients(to: Any, source: Any) -> bool:
    try:
        to.from_dlpack(source.ones(2, requires_grad=True))
    except BufferError:
        return True
    return False


def checks(to: Any, source: Any) -> Iterator[tuple[Any, ...]]:
    for case in itertools.product(ROUTES, DTYPES, VIEWS):
        yield shares_memory, to, source, *case
    for route in ROUTES:
        yield keeps_empty_shape, to, source, route
        yield outlives_sender, to, source, route
    yield frees_unused_capsule, source
    yield copies_on_request, to, source
    yield refuses_gradients, to, source


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extension", type=Path, help="the file of rushlight._C")
    rushlight = import_rushlight(parser.parse_args().extension)
    warnings.filterwarnings("ignore", "ComplexHalf")
    cases = [*checks(torch, rushlight), *checks(rushlight, torch)]
    failed = [(check, *arguments) for check, *arguments in cases if not check(*arguments)]
    for case in failed:
        print("FAILED", *(getattr(part, "__name__", part) for part in case))
    print(f"{len(cases) - len(failed)} of {len(cases)} exchanges pass")
    # These are freed while the interpreter shuts down, which must not crash.
    vars(torch)["held"] = torch.from_dlpack(rushlight.ones(3))
    vars(rushlight)["held"] = rushlight.from_dlpack(torch.ones(3))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
