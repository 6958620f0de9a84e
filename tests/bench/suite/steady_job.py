"""Reloads and upgrades under checked traffic in every mode, and the soak."""
import argparse
import asyncio
import contextlib
import statistics
import time

from . import Figures, Table
from .daemon import Daemon, require
from .soak import echoes
from .soak.queues import Queue
from .soak.redis import Redis
from .soak.scripts import Scripts
from .soak.workload import Run, Workload


def soak_workloads(run: Run) -> list[Workload]:
    return [echoes.Echoes(run, echoes.LISTENERS | echoes.TLS_LISTENERS), Scripts(run), Redis(run),
            Queue(run, "stopping", crashes=False), Queue(run, "crashing", crashes=True),
            Queue(run, "retrying", crashes=True, retries=True)]


def configure(run: Run, workloads: list[Workload], edition: int) -> None:
    """Each edition has other servers and settings, so that a reload has work to do."""
    upstreams = [f"  {name}: {{{keys}}}" for each in workloads for name, keys in each.upstreams(edition).items()]
    listeners = [f"  {name}: {{{run.listener_keys(name)}, idle_timeout: {100 + edition}s, {keys}}}"
                 for each in workloads for name, keys in each.listeners(edition).items()]
    run.daemon.configure("\n".join(["upstreams:", *upstreams, "listeners:", *listeners, ""]))


async def operate(run: Run, workloads: list[Workload], seconds: float) -> Figures:
    """Reloads and upgrades: 100 and 10, or more until the time is up. Returns the footprint in the last two fifths."""
    start, footprints, edition = time.monotonic(), [], 0
    while (progress := min(edition / 100, (time.monotonic() - start) / seconds)) < 1:
        edition += 1
        configure(run, workloads, edition)
        for name in ["reload"] + ["upgrade"] * (progress < 0.5 and edition % 5 == 0):
            result = await asyncio.to_thread(run.daemon.command, name)
            require(result.returncode == 0, result.stderr)
            run.tally[f"{name}s"] += 1
        await run.pause(0, 1 if run.faults else 0.1)
        if progress >= 0.6:
            footprints.append(await asyncio.to_thread(run.daemon.footprint))
    middle, figures = len(footprints) // 2, {}
    for index, unit in enumerate(["mib", "descriptors"]):
        early, late = (statistics.median(f[index] for f in half) for half in (footprints[:middle], footprints[middle:]))
        figures |= {f"earlier_{unit}": early, f"later_{unit}": late}
        require(late <= 1.1 * early, f"the daemon grew: {figures}")
    return figures


async def run_traffic(run: Run, seconds: float) -> Figures:
    workloads = soak_workloads(run) if run.faults else [echoes.Echoes(run, echoes.LISTENERS)]
    with contextlib.ExitStack() as held:
        for workload in workloads:
            await workload.start_servers(held)
        configure(run, workloads, 1)
        held.enter_context(run.daemon.running())
        async with asyncio.TaskGroup() as tasks:
            for workload in workloads:
                for activity in workload.activities():
                    tasks.create_task(activity)
            figures = await operate(run, workloads, seconds)
            run.stopping = True
        await asyncio.sleep(2)

        for workload in workloads:
            await workload.check()
        await asyncio.to_thread(run.daemon.engine)  # which fails unless the old processes exit
        require(await run.total("culvert_connections") == 0, "connections are left open")
        require(await run.total("culvert_connections_closed_total") == run.tally["connections"],
                "connections are miscounted")
        return figures | {name.replace(" ", "_"): count for name, count in sorted(run.tally.items())}


def steady(daemon: Daemon, args: argparse.Namespace) -> Table:
    run = Run(daemon, args.seed, faults=args.soak > 0)
    try:
        figures = asyncio.run(run_traffic(run, 60 * args.soak or 1e-9))
    except BaseException:
        log = daemon.log.read_text().splitlines() if daemon.log.exists() else []
        print(*[line for line in log if " info " not in line][-30:], dict(run.tally), sep="\n")
        raise
    return {"soak" if args.soak else "steady": {"culvert": figures}}
