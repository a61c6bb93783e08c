"""The one-thread times at full size, as an SVG dot plot on a logarithmic axis."""

import math
from html import escape

from cases import Case
from report import FLOOR, OURS, Times

WIDTH, LEFT, RIGHT, TOP, ROW = 880, 210, 28, 92, 19
LEAST, MOST = 0.5, 64
INK, FAINT = "#1f2328", "#59636e"
# Shapes differ as well as colours.
MARKS = {
    OURS: '<circle r="5" fill="#0b5cad"/>',
    "NumPy": '<rect x="-3.5" y="-3.5" width="7" height="7" fill="#e69f00"/>',
    "PyTorch": '<path d="M0-5 4.5 3.5H-4.5Z" fill="#c8401e"/>',
    "JAX": '<path d="M0-5 5 0 0 5-5 0Z" fill="#009e73"/>',
    "target": f'<path d="M0-7V7" stroke="{INK}" stroke-width="1.5"/>',
}


def across(floors: float) -> float:
    share = math.log(min(max(floors, LEAST), MOST) / LEAST) / math.log(MOST / LEAST)
    return LEFT + share * (WIDTH - LEFT - RIGHT)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(words)}</text>'


def mark(name: str, x: float, y: float) -> str:
    return f'<g transform="translate({x:.1f} {y})">{MARKS[name]}</g>'


def draw(rows: list[tuple[Case, Times]], hardware: str) -> str:
    bottom = TOP + ROW * len(rows)
    title = "Time on one thread, as a multiple of memmove's (less is better)"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="12" fill="{INK}">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(16, 26, title, 'font-size="16" font-weight="bold"'),
        text(16, 45, f"Mostly 16M elements. {hardware}.", f'fill="{FAINT}"'),
    ]
    present = {name for _, times in rows for name, _ in times} | {"target"}
    for k, name in enumerate(name for name in MARKS if name in present):
        x = LEFT + 6 + 100 * k
        parts += [mark(name, x, 64), text(x + 10, 68, "nx_array" if name == OURS else name)]
    for k in range(0, len(rows), 2):
        band = f'x="8" y="{TOP + ROW * k}" width="{WIDTH - 16}" height="{ROW}"'
        parts.append(f'<rect {band} fill="#f3f5f7"/>')
    for floors in (0.5, 1, 2, 4, 8, 16, 32, 64):
        at, colour = across(floors), FAINT if floors == 1 else "#d1d9e0"
        parts.append(f'<path d="M{at:.1f} {TOP}V{bottom}" stroke="{colour}"/>')
        words = {LEAST: "≤", MOST: "≥"}.get(floors, "") + f"{floors}×"
        for y in (TOP - 5, bottom + 16):
            parts.append(text(at, y, words, f'text-anchor="middle" fill="{FAINT}"'))
    for k, (case, times) in enumerate(rows):
        middle = TOP + ROW * (k + 0.5)
        parts.append(text(LEFT - 12, middle + 4, case.name, 'text-anchor="end"'))
        if case.target:
            parts.append(mark("target", across(case.target), middle))
        for name in reversed(MARKS):
            if (name, 1) in times:
                parts.append(mark(name, across(times[name, 1] / times[FLOOR, 1]), middle))
    return "\n".join([*parts, "</svg>\n"])
