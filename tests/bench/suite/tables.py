"""Turns saved figures into Markdown tables, and puts them between their markers in a page."""
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from . import Row, Table
from .groups import GROUPS

Results = dict[str, dict[str, Any]]  # by part, then by job or group
NAMES = {
    "culvert": "culvert", "haproxy": "HAProxy", "haproxy-tuned": "HAProxy, tuned", "nginx": "nginx",
    "nginx-tuned": "nginx, tuned", "nginx-half": "nginx, half-close", "netty": "Netty", "rsyslog": "rsyslog",
    "rsyslog-assisted": "rsyslog, disk-assisted", "carbon-c-relay": "carbon-c-relay", "nginx-js": "nginx's JavaScript",
    "twemproxy": "twemproxy", "dnsdist": "dnsdist",
}
HEADLINES = {
    "versus": {
        "frames": "64 B frames, their length translated",
        "syslog": "Syslog, spread over three servers",
        "multiplex": "Round trips, multiplexed",
        "bulk": "Bulk, 32 KiB each way",
        "idle": "Memory of an idle connection",
        "rpc": "Round trips on 256 connections",
        "latency": "Round trips on one connection",
        "churn": "A new connection",
    },
    "messages": {
        "route": "Syslog, routed by facility and severity",
        "json": "JSON events, routed by a member",
        "graphite": "Graphite metrics, hashed by name",
        "script": "Metrics, filtered and rescaled by a script",
        "redis": "Redis, 256 clients pooled",
        "redis-shards": "Redis, pipelined over three shards",
    },
    "tls": {
        "full": "TLS: a full handshake",
        "resumed": "TLS: a resumed handshake",
        "rpc": "TLS: round trips",
        "bulk": "TLS: bulk",
        "idle": "TLS: memory of an idle connection",
        "passthrough": "TLS: passed through by SNI",
        "originate": "TLS: a connection to a server",
    },
}


def number(value: float) -> str:
    """Three digits, or all those of a whole number."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def times(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 100 else 1 if ratio >= 10 else 2}f}x"


def best_peer(row: Row) -> str | None:
    return min((name for name in row if "ratio" in row[name]), key=lambda name: row[name]["ratio"], default=None)


def best_ratio(row: Row) -> float | None:
    return row[peer]["ratio"] if (peer := best_peer(row)) else None


def markdown(header: list[str], rows: Iterable[list[str]], align: str = "---:") -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---", *[align] * (len(header) - 1)], *rows])


def cost(row: Row, name: str, unit: str) -> str:
    return f"{number(row[name]['cost'])} {unit}".strip() if name in row else ""


def comparison(heading: str, table: Table, units: dict[str, str]) -> str:
    names = [name for name in NAMES if any(name in row for row in table.values())]
    rows = ([job, *(cost(row, name, units[job]) for name in names), times(ratio) if (ratio := best_ratio(row)) else ""]
            for job, row in table.items())
    return markdown([heading, *(NAMES[name] for name in names), "Best peer / culvert"], rows)


def grid(heading: str, table: Table, unit: str) -> str:
    """For jobs named ROW/COLUMN, which only culvert does."""
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*(job.split("/") for job in table), strict=True))
    return markdown([heading, *columns], (
        [row, *(cost(table.get(f"{row}/{column}", {}), "culvert", unit) for column in columns)] for row in rows))


def boss(heading: str, table: Table) -> str:
    columns = {"cost": "Boss, µs", "worker_us": "Workers, µs", "ceiling": "Boss's ceiling, accepts a second",
               "workers_fed": "Workers that it can feed"}
    return markdown([heading, *columns.values()],
                    ([job, *(number(row["culvert"][key]) for key in columns)] for job, row in table.items()))


def safeguards(heading: str, table: Table, unit: str) -> str:
    columns = {"queue": "With a `queue`", "retry": "With `retry: true`"}
    return markdown([heading, "With neither", *columns.values()], (
        [job, cost(row, "culvert", unit), *(f"{cost(row, key, unit)}, {row[key]['ratio'] - 1:+.0%}" for key in columns)]
        for job, row in table.items()))


def queue(heading: str, table: Table) -> str:
    names = NAMES | {"rsyslog": "rsyslog, disk"}
    columns = {"fill": "Fill, s", "drain": "Drain, s", "cpu": "CPU, s", "peak": "Peak memory, MiB"}
    return markdown([heading, *columns.values(), "Time / culvert's"], (
        [f"{job}, {names[name]}", *(number(figures[key]) for key in columns),
         times(figures["ratio"]) if "ratio" in figures else ""]
        for job, row in table.items() for name, figures in row.items()))


def all_tables(results: Results) -> Iterator[tuple[str, str]]:
    for part, labels in HEADLINES.items():
        if table := {f"{label} (`{job}`)": results[part][job] for job, label in labels.items() if job in results[part]}:
            yield part, comparison("Job", table, {job: "B" if "`idle`" in job else "µs" for job in table})
    if results["live"]:
        rows = ([f"`{job}`", "<br>".join(lines)] for job, lines in results["live"].items())
        yield "live", markdown(["Job", "Result"], rows, align="---")
    if results["micro"]:
        yield "micro", grid("A message of", results["micro"], "ns")
    for name, table in results["wide"].items():
        heading, unit = GROUPS[name].heading, GROUPS[name].unit
        if name == "boss":
            yield "wide-boss", boss(heading, table)
        elif name == "safeguards":
            yield "wide-safeguards", safeguards(heading, table, unit)
        elif name == "queue":
            yield "wide-queue", queue(heading, table)
        elif all("/" in job and len(row) == 1 for job, row in table.items()):
            yield f"wide-{name}", grid(heading, table, unit)
        else:
            yield f"wide-{name}", comparison(heading, table, dict.fromkeys(table, unit))


def cells_of(table: str) -> dict[str, dict[str, str]]:
    """By row, and then by column."""
    header, _, *rows = ([cell.strip() for cell in line[1:-1].split("|")] for line in table.strip().splitlines())
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def patched(old: str, new: str) -> str:
    """The old table, with the cells that the new one has."""
    rows = cells_of(old)
    for name, cells in cells_of(new).items():
        rows.setdefault(name, {}).update({column: cell for column, cell in cells.items() if cell})
    header = list(dict.fromkeys(column for cells in rows.values() for column in cells))
    header.sort(key=lambda column: column.startswith("Best peer"))
    return markdown(header, ([cells.get(column, "") for column in header] for cells in rows.values()),
                    align="---:" if "---:" in new else "---")


def with_tables(page: str, results: Results, is_partial: bool) -> str:
    """Tables that the results lack stay as they are, and so do the other rows if only some jobs were run."""
    for name, table in all_tables(results):
        if place := re.search(f"<!-- {name} -->\n(.*?)<!-- /{name} -->", page, re.DOTALL):
            if is_partial and place[1].strip() and not name.startswith("wide-"):  # a group is always run whole
                table = patched(place[1], table)
            page = f"{page[:place.start(1)]}\n{table}\n{page[place.end(1):]}"
        else:
            print(f"the page has no <!-- {name} --> and <!-- /{name} -->; that table is left out", file=sys.stderr)
    return page
