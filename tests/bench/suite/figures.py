"""The data file, which has a row for each figure of each program in each job."""
import csv
from pathlib import Path

from . import Row, Table, live_jobs, message_jobs, tls_jobs, versus_jobs
from .groups import GROUPS

Results = dict[str, Table]  # by group: a part of scripts/bench, or wide/ and a group of that
COLUMNS = ("group", "job", "description", "program", "figure", "value", "unit")
JOBS = {"versus": versus_jobs.JOBS, "messages": message_jobs.JOBS, "tls": tls_jobs.JOBS, "live": live_jobs.JOBS}
UNITS = {"ratio": "x", "machine": "µs", "per_second": "1/s", "ceiling": "1/s"}  # by the name of a figure
SUFFIXES = {"us": "µs", "ms": "ms", "s": "s", "mib": "MiB"}  # by its last word


def describe(group: str, job: str) -> tuple[str, str]:
    """The job's description, and the unit of its cost."""
    if group == "micro":
        return "A message in a pipeline with no sockets, by kind, case and size", "ns"
    entry = GROUPS[group.removeprefix("wide/")] if group.startswith("wide/") else JOBS[group][job.partition(":")[0]]
    return entry.description, entry.unit


def best_peer(row: Row) -> str | None:
    """A name such as culvert-retry is culvert with other settings, and no peer."""
    peers = (name for name in row if "ratio" in row[name] and not name.startswith("culvert"))
    return min(peers, key=lambda name: row[name]["ratio"], default=None)


def update(path: Path, new: Results) -> None:
    """Replaces all rows of the jobs in `new`, since figures of different runs cannot be compared. Others stay."""
    rows: dict[str, dict[str, list[list[str]]]] = {}
    for row in read_rows(path):
        rows.setdefault(row[0], {}).setdefault(row[1], []).append(row)
    for group, table in new.items():
        for job, programs in table.items():
            description, cost_unit = describe(group, job)
            rows.setdefault(group, {})[job] = [
                [group, job, description, program, figure, written(value), unit_of(figure, cost_unit)]
                for program, figures in programs.items() for figure, value in figures.items()]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [COLUMNS, *(row for jobs in rows.values() for job in jobs.values() for row in job)])


def written(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def unit_of(figure: str, cost_unit: str) -> str:
    return cost_unit if figure == "cost" else UNITS.get(figure) or SUFFIXES.get(figure.rpartition("_")[2], "")


def read_rows(path: Path) -> list[list[str]]:
    return list(csv.reader(path.read_text(encoding="utf-8").splitlines()))[1:] if path.exists() else []


def read(path: Path) -> Results:
    results: Results = {}
    for group, job, _, program, figure, value, _ in read_rows(path):
        results.setdefault(group, {}).setdefault(job, {}).setdefault(program, {})[figure] = float(value)
    return results
