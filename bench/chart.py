"""Draw the README's chart from the tables of whole models and of groups in docs/performance.md."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
GROUP = re.compile(r"^\| `[\w-]+` \| ([^|]+) \| ([\d.]+)x \|", re.MULTILINE)
MODEL = re.compile(
    r"^\| `([\w-]+)` \| ([^|]+) \| [^|]+ ms \|(?:[^|]+\|){2} ([\d.]+)x", re.MULTILINE
)
KINDS = {"serving": "float32", "serving-bf16": "bfloat16", "serving-int8": "int8"}
TICKS = (0.5, 1, 2, 5, 10, 20, 50, 100)
WIDTH, LABELS, BARS, PITCH, TOP = 720, 270, 400, 20, 52
Row = tuple[str, float | None]  # a heading has no figure


def place(speed_up: float) -> float:
    return LABELS + BARS * math.log(speed_up / TICKS[0], TICKS[-1] / TICKS[0])


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(rows: list[Row]) -> str:
    bottom = TOP + PITCH * len(rows)
    shapes = [
        f'<rect width="{WIDTH}" height="{bottom + 30}" fill="white"/>',
        text(WIDTH / 2, 26, "Speed-up on 2 CPU cores (log scale)", "middle"),
    ]
    for tick in TICKS:
        shapes.append(f'<path d="M{place(tick):.0f} {TOP - 6}V{bottom}" stroke="#ddd"/>')
        shapes.append(text(place(tick), bottom + 18, f"{tick}x", "middle"))
    for index, (label, speed_up) in enumerate(rows):
        y = TOP + PITCH * index
        if speed_up is None:
            shapes.append(f'<g font-weight="bold">{text(8, y + 13, label)}</g>')
            continue
        start, end, colour = place(1), place(speed_up), "#d9822b" if speed_up >= 1 else "#888"
        shapes.append(text(LABELS - 8, y + 13, label, "end"))
        shapes.append(
            f'<path d="M{start:.0f} {y + 8}H{end:.0f}" stroke="{colour}" stroke-width="14"/>'
        )
        shapes.append(text(max(end, start) + 6, y + 13, f"{speed_up:g}x"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}"'
        ' font-family="sans-serif" font-size="13" fill="#222">\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def rows_of(page: str) -> list[Row]:
    def models(*groups: str) -> list[Row]:
        return [
            (f"{name}, {KINDS.get(group, group)}", float(figure))
            for group, name, figure in MODEL.findall(page)
            if group in groups
        ]

    return [
        ("Beside the faster of PyTorch and ONNX Runtime", None),
        *models("serving"),
        ("Beside PyTorch", None),
        *models("serving-bf16", "serving-int8", "training"),
        *((label, float(figure)) for label, figure in GROUP.findall(page)),
    ]


if __name__ == "__main__":
    (DOCS / "images" / "speed.svg").write_text(draw(rows_of((DOCS / "performance.md").read_text())))
