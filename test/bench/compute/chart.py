"""A sweep's rows, as an SVG dot plot on a logarithmic axis."""

import math
from html import escape
from random import Random
from statistics import geometric_mean

from drawn import FAMILIES

WIDTH, LEFT, RIGHT, TOP, BAND = 880, 110, 36, 92, 26
TICKS = {1 / 32: "≤1/32", 1 / 16: "1/16", 1 / 8: "1/8", 1 / 4: "1/4", 1 / 2: "1/2", 1: "1", 2: "2"}
TICKS[4] = "≥4"
INK, FAINT = "#1f2328", "#59636e"
# Shapes differ as well as colours.
SMALL = '<circle r="3" fill="none" stroke="#0b5cad"/>'
LARGE = '<rect x="-3" y="-3" width="6" height="6" fill="#c8401e" fill-opacity=".75"/>'
MEAN = f'<path d="M0-11V11" stroke="{INK}" stroke-width="2.5"/>'
LEGEND = {SMALL: "up to 1M elements", LARGE: "above 1M", MEAN: "geometric mean"}


def across(ratio: float) -> float:
    least, most = min(TICKS), max(TICKS)
    share = math.log(min(max(ratio, least), most) / least) / math.log(most / least)
    return LEFT + share * (WIDTH - LEFT - RIGHT)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def mark(shape: str, x: float, y: float) -> str:
    return f'<g transform="translate({x:.0f} {y:.0f})">{shape}</g>'


def draw(points: list[tuple[str, bool, float]], caption: str) -> str:
    """A point is a family, whether the case is large, and its ratio."""
    families = [family for family in FAMILIES if any(it[0] == family for it in points)]
    bottom, jitter = TOP + BAND * len(families), Random(0)
    title = f"Our time over the best peer's, in {len(points)} random cases (less is better)"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="12" fill="{INK}">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(16, 26, title, 'font-size="16" font-weight="bold"'),
        text(16, 45, caption, f'fill="{FAINT}"'),
    ]
    for k, (shape, words) in enumerate(LEGEND.items()):
        parts += [mark(shape, LEFT + 170 * k, 70), text(LEFT + 170 * k + 10, 74, words)]
    for k in range(0, len(families), 2):
        band = f'x="8" y="{TOP + BAND * k}" width="{WIDTH - 16}" height="{BAND}"'
        parts.append(f'<rect {band} fill="#f3f5f7"/>')
    for tick, words in TICKS.items():
        colour = FAINT if tick == 1 else "#d1d9e0"
        parts.append(f'<path d="M{across(tick):.0f} {TOP}V{bottom}" stroke="{colour}"/>')
        parts.append(text(across(tick), bottom + 16, words, f'text-anchor="middle" fill="{FAINT}"'))
    for k, family in enumerate(families):
        middle, own = TOP + BAND * (k + 0.5), [it[1:] for it in points if it[0] == family]
        parts.append(text(16, middle + 4, family))
        for is_large, ratio in own:
            height = middle + jitter.uniform(-8, 8)
            parts.append(mark(LARGE if is_large else SMALL, across(ratio), height))
        parts.append(mark(MEAN, across(geometric_mean(ratio for _, ratio in own)), middle))
    return "\n".join([*parts, "</svg>\n"])
