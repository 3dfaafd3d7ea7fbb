#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Draws a trace from `gpumap run --trace` as SVG: a row for each SM, a colour for each kernel."""

import argparse
import json
import math
import sys
from html import escape
from typing import NamedTuple

LEFT, WIDTH, TOP, HEIGHT = 70, 800, 56, 400
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]


class Span(NamedTuple):
    name: str
    start: float  # in microseconds
    length: float
    sm: "int | None"


def read_spans(path: str) -> "list[Span]":
    with open(path, encoding="utf-8") as file:
        events = json.load(file)["traceEvents"]
    sms = {
        event["pid"]: int(event["args"]["name"][3:])
        for event in events
        if event["name"] == "process_name" and event["args"]["name"].startswith("SM ")
    }
    return [
        Span(event["name"], event["ts"], event["dur"], sms.get(event["pid"]))
        for event in events
        if event["ph"] == "X" and event["cat"] not in ("copies", "ranges")
    ]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def ticks(length: float) -> "list[float]":
    power = 10 ** math.floor(math.log10(length / 8))
    step = next(power * times for times in (1, 2, 5, 10) if length / (power * times) <= 8)
    return [step * i for i in range(int(length / step) + 1)]


def draw(spans: "list[Span]") -> "list[str]":
    start = min(span.start for span in spans)
    length = max(span.start + span.length for span in spans) - start or 1
    rows = 1 + max(span.sm or 0 for span in spans)
    names = list(dict.fromkeys(span.name for span in sorted(spans, key=lambda s: s.start)))
    colours = {name: COLOURS[i % len(COLOURS)] for i, name in enumerate(names)}

    def box(span: Span, y: float, height: float) -> str:
        x = LEFT + (span.start - start) / length * WIDTH
        width = max(span.length / length * WIDTH - 0.4, 0.3)
        return (
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
            f' fill="{colours[span.name]}"/>'
        )

    size = f'width="{LEFT + WIDTH + 30}" height="{TOP + HEIGHT + 30}"'
    svg = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT - 8, TOP - 12, "launches", 'text-anchor="end"'),
    ]
    for i, name in enumerate(names[: len(COLOURS)]):
        style = f'fill="{colours[name]}" font-weight="bold"'
        svg.append(text(LEFT + i * WIDTH / len(COLOURS), 20, name[:18], style))
    for tick in ticks(length):
        x = LEFT + tick / length * WIDTH
        label = f"{tick / 1000:g} ms" if length >= 2000 else f"{tick:g} us"
        svg.append(f'<path d="M{x:.1f} {TOP}v{HEIGHT + 4}" stroke="#ddd"/>')
        svg.append(text(x, TOP + HEIGHT + 18, label, 'text-anchor="middle"'))
    for sm in range(0, rows, max(1, rows // 8)):
        y = TOP + (sm + 0.5) * HEIGHT / rows + 4
        svg.append(text(LEFT - 8, y, f"SM {sm}", 'text-anchor="end"'))
    svg += [box(span, TOP - 24, 16) for span in spans if span.sm is None]
    # An SM is darker while it has more blocks.
    svg.append('<g class="blocks" fill-opacity="0.55">')
    row = HEIGHT / rows
    svg += [box(span, TOP + span.sm * row, 0.85 * row) for span in spans if span.sm is not None]
    return svg + ["</g>", "</svg>"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace")
    path = parser.parse_args().trace
    try:
        spans = read_spans(path)
    except OSError as error:
        sys.exit(f"trace2svg: cannot read {path}: {error.strerror}")
    except (ValueError, KeyError, TypeError) as error:
        sys.exit(f"trace2svg: {path} is not a trace from gpumap: {error}")
    if not spans:
        sys.exit(f"trace2svg: {path} has no events")
    print("\n".join(draw(spans)))


if __name__ == "__main__":
    main()
