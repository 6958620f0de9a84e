"""A bar chart of the headline ratios, as SVG."""
import math
from html import escape

from .figures import Results, best_peer
from .tables import NAMES, label_of, times

WIDTH, ROW, TOP, BOTTOM, LEFT, RIGHT = 860, 26, 84, 36, 300, 170
TICKS = (0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)
INK, FAINT, GRID, AHEAD, BEHIND = "#1f2328", "#656d76", "#e1e4e8", "#1a6fb5", "#c2570c"
CHARTED = {  # the jobs of the speed table in README.md, by group
    "versus": ("syslog", "frames", "idle", "bulk", "multiplex", "churn", "rpc"),
    "messages": ("graphite", "json", "route", "script", "redis-shards", "redis"),
    "wide/queue": ("1 GiB",),
    "wide/dns": ("256 by 1",),
    "wide/netty-handlers": ("The handler of `script`",),
}
HALO = 'stroke="#fff" stroke-width="4" paint-order="stroke"'  # keeps grid lines out of a label


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{content}</text>'


def headline_chart(results: Results) -> str:
    """Bars start at parity, on a logarithmic axis, so that twice and half are equally long."""
    rows = [(label_of(group, job), results.get(group, {}).get(job, {})) for group in CHARTED for job in CHARTED[group]]
    bars = [(row[peer]["ratio"], label, NAMES[peer]) for label, row in rows if (peer := best_peer(row))]
    bars.sort(reverse=True)
    low, high = min(1, bars[-1][0]) / 1.05, max(2, bars[0][0])
    floor = TOP + ROW * len(bars)

    def x_of(ratio: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * math.log(ratio / low) / math.log(high / low)

    title = "The best peer's cost over culvert's"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {floor + BOTTOM}" width="{WIDTH}" role="img"'
        f' font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}">',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        text(20, 34, title, 'font-size="17" font-weight="bold"'),
        text(20, 56, "CPU time, unless it says otherwise, with one worker. Above 1x, culvert is ahead."
             " The axis is logarithmic.", f'fill="{FAINT}"'),
    ]
    for tick in (tick for tick in TICKS if low <= tick <= high):
        parts += [f'<path d="M{x_of(tick):.1f} {TOP - 6}V{floor + 2}" stroke="{FAINT if tick == 1 else GRID}"/>',
                  text(x_of(tick), floor + 20, f"{tick:g}x", f'text-anchor="middle" fill="{FAINT}"')]
    for index, (ratio, label, peer) in enumerate(bars):
        y, (start, end) = TOP + ROW * index, sorted((x_of(1), x_of(ratio)))
        parts += [
            text(LEFT - 8, y + 16, escape(label), 'text-anchor="end"'),
            f'<rect x="{start:.1f}" y="{y + 3}" width="{max(end - start, 1):.1f}" height="17"'
            f' fill="{AHEAD if ratio >= 1 else BEHIND}"/>',
            text(end + 6, y + 16, f'<tspan font-weight="bold">{times(ratio)}</tspan>'
                 f'<tspan dx="6" fill="{FAINT}">{escape(peer)}</tspan>', HALO),
        ]
    return "\n".join([*parts, "</svg>", ""])
