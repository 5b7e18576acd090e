"""Draws the times of a few rows as bars."""

from collections.abc import Mapping
from html import escape

WIDTH, LEFT, LONGEST, LINE = 640, 130, 430, 20
OURS, THEIRS, INK = "#1f6feb", "#8c959f", "#24292f"
TOOLS = {"smol": "lanfirst, smol", "std": "lanfirst, std", "libtorrent": "libtorrent, tuned", "curl": "curl from nginx"}


def draw(panels: Mapping[str, Mapping[str, float]]) -> str:
    """An SVG with one panel for each title, of each tool's seconds. Each panel has its own scale."""
    shapes, y = [], 4
    for title, seconds in panels.items():
        y += LINE
        shapes.append(f'<text x="12" y="{y}" font-weight="bold">{escape(title)}</text>')
        for tool, label in TOOLS.items():
            y += LINE
            length = round(LONGEST * seconds[tool] / max(seconds[other] for other in TOOLS))
            colour = OURS if label.startswith("lanfirst") else THEIRS
            shapes += [
                f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{label}</text>',
                f'<rect x="{LEFT}" y="{y - 12}" width="{length}" height="15" fill="{colour}"/>',
                f'<text x="{LEFT + length + 6}" y="{y}">{seconds[tool] * 1000:,.0f} ms</text>',
            ]
        y += LINE // 2
    size = f'width="{WIDTH}" height="{y + 4}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="{INK}">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
