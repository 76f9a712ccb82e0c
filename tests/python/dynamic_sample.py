"""Dynamically quantized models. Run on PyTorch, this writes fixtures/pytorch_dynamic.pt."""

import sys
import warnings

CASES = {
    "Linear": ((13, 18), {}),
    "Linear, per channel": ((13, 18), {"bias": False}),
    "Linear, float16": ((13, 18), {}),
    "LSTM": ((13, 4), {"num_layers": 2, "bidirectional": True}),
    "LSTM, float16": ((13, 4), {"batch_first": True}),
    "GRU": ((13, 4), {}),
    "LSTMCell": ((13, 4), {}),
    "GRUCell": ((13, 4), {}),
    "RNNCell": ((13, 4), {"nonlinearity": "relu"}),
    "Embedding": ((9, 6), {}),
    "EmbeddingBag": ((9, 6), {"mode": "sum"}),
}
_QCONFIGS = {"": "default", "per channel": "per_channel", "float16": "float16"}


def build(torch, case, seed=0):
    """The quantized model, and an input for it."""
    torch.manual_seed(seed)
    (name, _, how), (sizes, options) = case.partition(", "), CASES[case]
    kind, is_table = getattr(torch.nn, name), name.startswith("Embedding")
    qconfig = "float_qparams_weight_only" if is_table else f"{_QCONFIGS[how]}_dynamic"
    layer = kind(*sizes, **options)
    shape = (3, 13) if name.endswith("Cell") else (3, 2, 13)
    x = torch.randint(9, (3, 2)) if is_table else torch.randn(shape)
    qconfigs = {kind: getattr(torch.ao.quantization, f"{qconfig}_qconfig")}
    return torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(layer), qconfigs), x


if __name__ == "__main__":
    import torch

    warnings.simplefilter("ignore")
    built = {case: build(torch, case) for case in CASES}
    torch.save(
        {case: (m, m.state_dict(), m(x), repr(m)) for case, (m, x) in built.items()}, sys.argv[1]
    )
