"""Time the decoder of `networks.py` in each dtype, beside llama.cpp and the memory's bandwidth.

A token follows 128 others, and a prompt has 64. Rushlight, the bandwidth and llama.cpp are
measured in turn, in several rounds. A rate is the best round's. A shared machine's bandwidth
changes from second to second, so the share is the median of each round's own.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import timeit
from pathlib import Path

import limits
import rushlight
import versus

rushlight.use_as_torch()
import networks  # noqa: E402

PAST, PROMPT, ROUNDS = 128, 64, 5
GGUF_TYPES = {"float32": "F32", "bfloat16": "BF16", "8 bits": "Q8_0", "4 bits": "Q4_0"}


def decoder(form: str) -> rushlight.nn.Module:
    rushlight.manual_seed(0)
    model = networks.Decoder().eval()
    return (
        rushlight.quantize(model, int(form[0]))
        if form[0].isdigit()
        else model.to(getattr(rushlight, form))
    )


def own_rates(model: rushlight.nn.Module) -> list[float]:
    """Tokens a second, made and read."""
    past = rushlight.randn(30, 2, 1, 3, PAST, 64, dtype=model.norm.gain.dtype)
    tokens = rushlight.randint(49152, (1, PROMPT))
    with rushlight.no_grad():
        read = min(timeit.repeat(lambda: model(tokens), number=1, repeat=4))
        made = min(timeit.repeat(lambda: model(tokens[:, :1], past), number=8, repeat=3)) / 8
    return [1 / made, PROMPT / read]


def llama_rates(program: str, file: Path, threads: int) -> list[float]:
    def best(*options: object) -> float:
        command = [program, "-m", file, "-t", threads, "-r", 3, "-o", "json", *options]
        printed = subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL)
        return max(json.loads(printed)[0]["samples_ts"])

    return [best("-p", 0, "-n", 8, "-d", PAST), best("-p", PROMPT, "-n", 0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-bench", help="the path of llama.cpp's program")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    rushlight.set_num_threads(options.threads)
    print("| Weights | Size | Tokens/s | Share of bandwidth | llama.cpp | Prompt | llama.cpp |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for form, gguf_type in GGUF_TYPES.items():
        model, rounds = decoder(form), []
        size = sum(x.numel() * x.element_size() for x in model.state_dict().values())
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "decoder.gguf")
            if options.llama_bench:
                writer = Path(__file__).with_name("write_gguf.py")
                command = [versus.peer_python(with_onnx=True), writer, file, "--type", gguf_type]
                subprocess.run(command, check=True)
            for _ in range(ROUNDS):
                theirs = (
                    llama_rates(options.llama_bench, file, options.threads)
                    if options.llama_bench
                    else [0, 0]
                )
                rounds.append([*own_rates(model), limits.bandwidth(options.threads, size), *theirs])
        made, read, _, *theirs = map(max, zip(*rounds, strict=True))
        part, bandwidth = statistics.median_low((row[0] * size / row[2], row[2]) for row in rounds)
        share = f"{part:.0%} of {bandwidth / 1e9:.0f} GB/s"
        peer_made, peer_read = (f"{rate:.0f}" if rate else "" for rate in theirs)
        cells = [
            form,
            f"{size / 1e6:.0f} MB",
            f"{made:.0f}",
            share,
            peer_made,
            f"{read:.0f}",
            peer_read,
        ]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
