"""The jobs of `live`. One that has several cases names them JOB: CASE."""
import argparse
from collections.abc import Callable
from typing import NamedTuple

from . import Table, upgrade_jobs
from .daemon import Daemon
from .neighbour_job import neighbour
from .overhead_job import overhead
from .steady_job import steady


class Job(NamedTuple):
    run: Callable[[Daemon, argparse.Namespace], Table]
    description: str
    notes: str
    unit: str = "µs"


JOBS = {
    "steady": Job(steady, "Reloads and upgrades under checked traffic",
                  "There are 100 and 10 of them, with plain, spliced, framed, routed, mirrored, spread and multiplexed"
                  " listeners. Upgrades come only in the first half, since a new engine would hide a leak. Memory and"
                  " descriptors are those of the last two fifths of the run."),
    "pause": Job(upgrade_jobs.pause, "The worst of several upgrades with open connections",
                 "The pause is the engine's own figure, and the round trip is the slowest that a client in any batch"
                 " saw."),
    "tls": Job(upgrade_jobs.tls, "The worst of 25 upgrades with open TLS connections",
               "Their round trips afterwards also pass through the old process, so it gives the median one before and"
               " after."),
    "senders": Job(upgrade_jobs.senders, "Upgrades while 200 one-way clients each hold 1 MiB of an unfinished message",
                   "The goal for another client's slowest message is 50 ms. On a virtual machine it varies widely."),
    "overhead": Job(overhead, "A job of `versus`, without and with monitoring",
                    "culvert-watched writes the access log, and is scraped every second."),
    "neighbour": Job(neighbour, "A quiet client, while others keep its worker busy",
                     "It gives the slowest round trip, whose goal is 100 ms, and how long the load lasted. The JSON"
                     " message has 15 million tokens, and its scan cannot be interrupted, so its wait varies widely."),
}
