"""The command line and the output that the drivers share."""
import argparse
import contextlib
import json
import os
import resource
import signal
import socket
import tempfile
import textwrap
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

from . import Row, Table
from .machine import LOAD_CORE, PROGRAMS
from .processes import PATIENCE
from .session import Session

METHOD = """The proxy has one worker on one core, and the load has another core. The peers are those of
`scripts/install-packages bench`; a missing one is named and skipped. HAPROXY_BIN, NGINX_BIN and NGINX_STREAM_MODULE
select other builds.

  cost     unless a job says otherwise, the proxy's CPU time (user and kernel, all its processes) for a message
  machine  both cores' busy time for a message, which also shows work that has moved into kernel threads
  ratio    a peer's cost over culvert's, round by round because a machine's speed drifts; above 1, culvert is ahead
"""


class Described(Protocol):
    description: str  # also goes into the data file
    notes: str  # on its method and its limits


def number(value: float) -> str:
    """Three digits, or all those of a whole number."""
    return f"{value:,.0f}" if abs(value) >= 99.95 or isinstance(value, int) else f"{value:#.3g}"


def parser_for(summary: str, jobs: Mapping[str, Described], *, needs_culvert: bool = False,
               has_peers: bool = True) -> argparse.ArgumentParser:
    def chosen(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(jobs):
            raise argparse.ArgumentTypeError(f"no such job: {', '.join(sorted(unknown))}")
        return text.split(",")

    listing = "\n".join(textwrap.fill(f"{job.description}. {job.notes}", 120, initial_indent=f"  {name:16}",
                                      subsequent_indent=" " * 18) for name, job in jobs.items())
    parser = argparse.ArgumentParser(description=f"{summary}\n{METHOD * has_peers}", epilog=f"jobs:\n{listing}",
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--culvert", required=needs_culvert, type=os.path.abspath, metavar="PATH",
                        help="the binary" + "; without it only the peers run" * (not needs_culvert))
    parser.add_argument("--jobs", type=chosen, default=list(jobs), metavar="JOB,...")
    if has_peers:
        parser.add_argument("--peers", default=",".join(PROGRAMS), metavar="PEER,...", help="of %(default)s")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="of a measurement, where a job is not a fixed amount")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    return parser


def prepare_process(patience: float = PATIENCE) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    socket.setdefaulttimeout(patience)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the running proxies are stopped too


@contextlib.contextmanager
def session_for(args: argparse.Namespace) -> Iterator[Session]:
    """Whatever this process starts from now on shares the load's core, unless it is pinned elsewhere."""
    prepare_process()
    os.sched_setaffinity(0, {LOAD_CORE})
    with tempfile.TemporaryDirectory() as folder:
        yield Session(args.culvert, args.peers.split(","), args.rounds, args.seconds, Path(folder))


def show(job: str, row: Row, unit: str = "") -> None:
    print(job.replace("`", "") + f" (cost in {unit})" * bool(unit))
    for name, figures in row.items():
        print(f"  {name:17}", *(f"{key} {number(value):9}" for key, value in figures.items()), flush=True)


def save(args: argparse.Namespace, figures: Table | dict[str, Table]) -> None:
    if args.json:
        args.json.write_text(json.dumps(figures, indent=1))


def run_jobs(args: argparse.Namespace, measure: Callable[[Session, str], Row], unit_of: Callable[[str], str]) -> None:
    table: Table = {}
    with session_for(args) as session:
        for job in args.jobs:
            table[job] = measure(session, job)
            show(job, table[job], unit_of(job))
            save(args, table)
