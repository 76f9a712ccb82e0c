"""Other packages take tensors where they take arrays, and run on Rushlight under the alias."""

import importlib
import shutil
import sys

import numpy as np
import pytest

import rushlight as torch
from helpers import TESTS

pytestmark = pytest.mark.once

# Imported on demand, since most runs only collect this file.
MODULES = {
    "np": "numpy",
    "pd": "pandas",
    **{name: f"scipy.{name}" for name in ("linalg", "optimize", "signal", "spatial", "stats")},
    **{
        name: f"sklearn.{name}"
        for name in ("decomposition", "linear_model", "metrics", "model_selection")
    },
}
CALLS = [
    "np.exp(x)",
    "np.maximum(x, y)",
    "np.add.outer(x, y)",
    "np.concatenate([x, y])",
    "np.stack([x, y], axis=1)",
    "np.where(mask, x, y)",
    "np.sum(x)",
    "np.mean(table, axis=0, keepdims=True)",
    "np.max(table, axis=1)",
    "np.std(a=x)",
    "np.any(mask)",
    "np.moveaxis(image, 0, 2)",
    "np.percentile(x, 100 * y)",
    "np.concatenate([np.ones(2), x])",
    "np.median(table, axis=0)",
    "np.argmax(table, axis=1)",
    "np.transpose(image, (2, 0, 1))",
    "np.unique(labels)",
    "np.histogram(x, 3)[0]",
    "np.linalg.inv(table[:3])",
    "np.fft.rfft(x)",
    "np.arange(12.0) * x",
    "np.arange(12.0)[labels]",
    "x @ np.ones((12, 2), np.float32)",
    "np.arange(12) @ table",
    "pd.Series(x)",
    "pd.DataFrame(table, columns=list('abc'))",
    "pd.DataFrame({'x': x, 'label': labels}).groupby('label').mean()",
    "pd.DataFrame(table).assign(extra=y).loc[np.asarray(mask)]",
    "pd.crosstab(labels, mask)",
    "linear_model.LogisticRegression().fit(table, labels).predict_proba(table)",
    "linear_model.Ridge().fit(table, x, sample_weight=y).predict(table)",
    "decomposition.PCA(2).fit_transform(table)",
    "metrics.confusion_matrix(labels, mask)",
    "metrics.roc_auc_score(mask, x)",
    "model_selection.train_test_split(table, mask, stratify=mask, random_state=0)[0]",
    "model_selection.cross_val_score(linear_model.Ridge(), table, x, cv=2)",
    "linalg.expm(table[:3])",
    "optimize.linear_sum_assignment(table)",
    "signal.convolve(x, y)",
    "spatial.distance.cdist(table, table)",
    "stats.spearmanr(x, y)[0]",
]
PLOTS = [
    "plot(x, table)",
    "plot([x[0], x[1]])",
    "scatter(x, y, c=labels, s=50 * y)",
    "imshow(image)",
    "imshow(table, vmin=table.min())",
    "hist(x, weights=y)",
    "hist(table)",
    "boxplot(table)",
    "bar(labels, x, yerr=y)",
    "contourf(table)",
    "fill_between(x, y, 2 * y)",
]


def samples(convert):
    random = np.random.default_rng(0)
    shapes = {"x": 12, "y": 12, "table": (12, 3), "image": (4, 5, 3)}
    arrays = {name: random.random(shape) for name, shape in shapes.items()}
    arrays |= {"labels": np.arange(12) % 3, "mask": arrays["y"] > 0.5}
    return {name: convert(array) for name, array in arrays.items()}


@pytest.mark.parametrize("call", CALLS)
def test_a_call_gives_what_it_does_for_arrays(call):
    modules = {name: importlib.import_module(path) for name, path in MODULES.items()}
    ours, expected = (eval(call, modules | samples(kind)) for kind in (torch.tensor, np.array))
    np.testing.assert_allclose(np.asarray(ours), np.asarray(expected), rtol=1e-12, strict=True)


@pytest.mark.parametrize("call", PLOTS)
def test_a_plot_looks_as_it_does_for_arrays(call):
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    def pixels(kind):
        canvas = FigureCanvasAgg(Figure(figsize=(2, 2), dpi=40))
        eval(f"axes.{call}", {"axes": canvas.figure.subplots(), **samples(kind)})
        canvas.draw()
        return bytes(canvas.buffer_rgba())

    assert pixels(torch.tensor) == pixels(np.array)


@pytest.fixture(params=["with PyTorch", "without PyTorch"])
def maybe_pytorch(request, tmp_path, monkeypatch):
    if request.param == "with PyTorch":
        (tmp_path / "site/torch").mkdir(parents=True)
        (tmp_path / "site/torch/__init__.py").write_text("raise SystemExit('PyTorch was imported')")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")


@pytest.mark.usefixtures("maybe_pytorch")
@pytest.mark.parametrize("program", ["with_einops.py", "with_safetensors.py"])
def test_a_package_for_pytorch_runs_under_the_launcher(program, python, tmp_path):
    shutil.copy(TESTS / "launched" / program, tmp_path)
    assert python("-m", "rushlight", program).stdout == "rushlight\n"


def test_the_alias_in_a_notebook(tmp_path, monkeypatch):
    from jupyter_client import KernelManager

    cells = [
        "import rushlight; rushlight.use_as_torch()",
        "import torch.nn as nn, einops; from torchvision import transforms",
        "rushlight.use_as_torch(); import torch",
        "print(type(einops.repeat(nn.ReLU()(torch.ones(1)), 'a -> a 2')), torch is rushlight)",
    ]
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    manager.start_kernel()
    client, messages = manager.blocking_client(), []
    try:
        client.start_channels()
        client.wait_for_ready(120)
        for cell in cells:
            reply = client.execute_interactive(cell, timeout=120, output_hook=messages.append)
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    printed = "".join(message["content"].get("text", "") for message in messages)
    assert printed.endswith("<class 'torch.Tensor'> True\n")


def test_the_alias_refuses_to_come_after_pytorch(python, tmp_path):
    (tmp_path / "torch.py").write_text("")
    done = python("-c", "import torch, rushlight; rushlight.use_as_torch()", status=1)
    assert "RuntimeError: use_as_torch: PyTorch is already imported" in done.stderr


def test_a_slice_of_a_storage_shares_its_memory():
    values = torch.arange(4.0)
    part = torch.asarray(values.untyped_storage()[4:12], dtype=torch.float32)
    assert (part.storage_offset(), part.untyped_storage().nbytes()) == (0, 8)
    part.neg_()
    assert values.tolist() == [0, -1, -2, 3]
    with pytest.raises(RuntimeError, match="step"):
        values.untyped_storage()[::2]


def test_a_storage_maps_a_file(tmp_path):
    path = tmp_path / "bytes"
    with pytest.raises(RuntimeError, match="unable to open"):
        torch.UntypedStorage.from_file(path, nbytes=3)
    torch.UntypedStorage.from_file(path, shared=True, nbytes=3)[1] = 7
    torch.UntypedStorage.from_file(path, shared=False, nbytes=3)[2] = 9
    assert path.read_bytes() == bytes([0, 7, 0])
    with pytest.raises(RuntimeError, match="fewer than 4"):
        torch.UntypedStorage.from_file(path, nbytes=4)
