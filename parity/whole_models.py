"""Save each layer whole under one library, and run it under the other. Plain pickles go too.

Run it with Rushlight's launcher and with PyTorch: first `save FILE`, then `run FILE`.
"""

import io
import pickle
import sys
import warnings
from pathlib import Path
from typing import Any

import torch

sys.path.append(str(Path(__file__).with_name("training")))
from layers import NAMES, TABLE, tensors_in


def outputs_of(module: Any, arguments: str) -> list[Any]:
    """In training, and in evaluation without gradients, where PyTorch takes other paths."""
    torch.manual_seed(0)
    results = []
    for is_training in (True, False):
        with torch.set_grad_enabled(is_training):
            scope = {**NAMES, "module": module.train(is_training)}
            results += tensors_in(eval(f"module({arguments})", scope))
    return [x.detach() for x in results]


def save(path: Path) -> int:
    saved = []
    for arguments, sources in TABLE.items():
        for source in map(str.strip, sources.split(";")):
            module = eval(source, NAMES)
            if hasattr(module, "parametrizations"):
                continue  # neither library can pickle these
            torch.save(module, file := io.BytesIO())
            saved.append((source, arguments, file.getvalue(), outputs_of(module, arguments)))
    path.write_bytes(pickle.dumps(saved))
    return 0


def run(path: Path) -> int:
    saved, failures = pickle.loads(path.read_bytes()), 0
    for source, arguments, file, expected in saved:
        try:
            module = torch.load(io.BytesIO(file), weights_only=False)
            torch.testing.assert_close(
                outputs_of(module, arguments), expected, rtol=1e-4, atol=1e-4
            )
        except Exception as error:
            failures += 1
            print(f"FAIL {source}: {' '.join(repr(error).split())[:200]}")
    print(f"{len(saved) - failures} of {len(saved)} whole models run under {torch.__name__}")
    return 1 if failures else 0


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit({"save": save, "run": run}[sys.argv[1]](Path(sys.argv[2])))
