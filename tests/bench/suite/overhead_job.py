"""What the access log and scrapes add to the cost of a message."""
import argparse
import functools
import os
import threading

from . import Figures, Table, versus_jobs
from .configs import free_listener
from .daemon import Daemon, scrape
from .machine import LOAD_CORE
from .processes import pinned, started
from .session import Session


def cost_of(session: Session, daemon: Daemon, job: str, watched: bool) -> Figures:
    listener = free_listener()
    keys = f"{{listen: '{listener.address}', pipeline: [forward: {{to: '{listener.servers[0]}'}}]}}"
    daemon.configure(f"workers: 1\nlog: {{access: {watched}}}\nlisteners: {{main: {keys}}}")
    over = threading.Event()

    def scrape_every_second() -> None:
        while not over.wait(1) and watched:
            scrape(daemon.metrics_port)

    with started(pinned(daemon.command_line("run")), session.work) as proxy:
        proxy.wait_to_listen(listener.address)
        scraper = threading.Thread(target=scrape_every_second)
        scraper.start()
        try:
            return {"cost": versus_jobs.round_trips(session, proxy, listener, job, session.seconds)["cost"]}
        finally:
            over.set()
            scraper.join()


def overhead(daemon: Daemon, args: argparse.Namespace) -> Table:
    session, cpus = Session(daemon.binary, [], args.rounds, args.seconds, daemon.log.parent), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {LOAD_CORE})
    table = {}
    for job in ("rpc", "churn"):
        measure = functools.partial(cost_of, session, daemon, job)
        table[f"overhead: {job}"] = session.in_turn({"culvert": functools.partial(measure, watched=False),
                                                     "culvert-watched": functools.partial(measure, watched=True)})
    os.sched_setaffinity(0, cpus)
    return table
