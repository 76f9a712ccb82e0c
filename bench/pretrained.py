"""Run pretrained models through their own libraries, on Rushlight and on PyTorch.

Each has a process of its own. A time is the best of several, after loading, and a peak is the
whole process's. With --perplexity, it shows instead what `quantize` costs a language model, on the
help topics that come with Python. Run it with `tools/libraries-python`; it downloads the models.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import timeit
from collections.abc import Callable
from pydoc_data.topics import topics
from typing import Any

from compare import PEER_ENV
from footprint import status_bytes

SMOLLM, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
SENTENCE = "A small library can be read in a week, and a large one cannot be read at all."
Step = Callable[[], Any]


def minilm() -> Step:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    texts = [SENTENCE[i:] * (1 + i % 4) for i in range(32)]
    return lambda: model.encode(texts, convert_to_tensor=True)


def language_model(name: str) -> Step:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(name)
    prompt = AutoTokenizer.from_pretrained(name)(SENTENCE, return_tensors="pt")
    return lambda: model.generate(**prompt, min_new_tokens=32, max_new_tokens=32, do_sample=False)


def whisper() -> Step:
    import torch
    from transformers import WhisperForConditionalGeneration

    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    features = (torch.arange(80 * 3000) / 37).sin().view(1, 80, 3000)
    return lambda: model.generate(features, language="en", min_new_tokens=16, max_new_tokens=16)


def resnet50() -> Step:
    import timm
    import torch

    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    image = (torch.arange(3 * 224 * 224) / 37).sin().view(1, 3, 224, 224)
    return lambda: model(image)


MODELS: dict[str, Callable[[], Step]] = {
    "MiniLM, 32 sentences": minilm,
    "SmolLM2-135M, 32 tokens": lambda: language_model(SMOLLM),
    "GPT-2, 32 tokens": lambda: language_model(GPT2),
    "Whisper tiny, 30 s and 16 tokens": whisper,
    "ResNet-50, one image": resnet50,
}


def serve(name: str) -> None:
    import torch

    step = MODELS[name]()
    with torch.no_grad():
        output = step().flatten().tolist()
        seconds = min(timeit.repeat(step, number=1, repeat=5))
    print(json.dumps({"seconds": seconds, "peak": status_bytes("VmHWM"), "output": output}))


def run(python: str, name: str, env: dict[str, str]) -> dict[str, Any]:
    printed = subprocess.check_output(
        [python, __file__, "--serve", name], env=env, stderr=subprocess.DEVNULL
    )
    return json.loads(printed.splitlines()[-1])


def compare(peer_python: str, only: str) -> None:
    peer_env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | PEER_ENV
    print("| Model | Time | PyTorch's | Peak MiB | PyTorch's | Largest difference |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in (name for name in MODELS if only in name):
        sides = run(sys.executable, name, dict(os.environ)), run(peer_python, name, peer_env)
        pairs = zip(*(side["output"] for side in sides), strict=True)
        cells = [f"{side['seconds'] * 1e3:.0f} ms" for side in sides]
        cells += [f"{side['peak'] / 2**20:.0f}" for side in sides]
        print(
            f"| {name} | {' | '.join(cells)} | {max(abs(a - b) for a, b in pairs):.0g} |",
            flush=True,
        )


def perplexities() -> None:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer
    from transformers.pytorch_utils import Conv1D

    text = " ".join(" ".join(topics.values()).split())[:60_000]
    print("| Model | float32 | 8 bits | 4 bits |\n|---|--:|--:|--:|")
    for name in (SMOLLM, GPT2):
        tokens = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
        found = []
        for bits in (None, 8, 4):
            model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
            if bits:
                torch.quantize(model, bits, transposed=[Conv1D])
            with torch.no_grad():
                losses = [model(x, labels=x).loss.item() for x in tokens[:, :8192].split(512, 1)]
            found.append(math.exp(sum(losses) / len(losses)))
        cells = [f"{found[0]:.2f}", *(f"{x:.2f} ({x / found[0] - 1:+.1%})" for x in found[1:])]
        print(f"| {name.partition('/')[2]} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--peer-python", help="a Python with PyTorch and the same libraries")
    choice.add_argument("--perplexity", action="store_true")
    choice.add_argument("--serve", help=argparse.SUPPRESS)
    parser.add_argument("--only", default="", help="only models whose name contains this")
    options = parser.parse_args()
    if options.serve:
        serve(options.serve)
    elif options.perplexity:
        perplexities()
    else:
        compare(options.peer_python, options.only)


if __name__ == "__main__":
    main()
