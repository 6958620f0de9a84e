"""How far culvert is from the limits under it: system calls per message, and the one thread that accepts."""
import argparse
import contextlib
import socket
import subprocess
import sys
from collections.abc import Callable
from functools import partial

from . import Figures, Row, tapes, versus
from .configs import Listener, Setup
from .relay_jobs import CHURN
from .rig import JIT_SECONDS, Rig, Work, loading, rigged
from .session import TOOLS, Jobs, Session, netty_class_path

COUNT_CALLS = ["perf", "stat", "-x,", "-e", "raw_syscalls:sys_enter"]


def calls_per_message(pid: int, send_messages: Callable[[], float]) -> Figures:
    argv = [*COUNT_CALLS, "-p", ",".join(map(str, versus.family(pid))), "--", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as perf:
        perf.stdout.readline()
        messages = send_messages()
        return {"cost": int(perf.communicate()[1].split(b",")[0]) / messages}


def headline_calls(session: Session, name: str, job: str) -> Figures:
    """The proxy is set up by `versus` itself, and the load has the same shape."""
    shape, folder = versus.JOBS[job], session.folder()
    port, *upstreams = versus.free_ports(1 + shape.servers)
    if name == "netty":
        netty_class_path()
        folder = TOOLS
    argv = versus.command(name, job, port, upstreams, folder, argparse.Namespace(culvert=session.culvert))
    with contextlib.ExitStack() as held:
        if job == "syslog":
            sinks = [held.enter_context(socket.create_server(("127.0.0.1", each))) for each in upstreams]
            pid = held.enter_context(versus.running(argv, port, folder / "log"))
            return calls_per_message(pid, lambda: 1_000_000 - versus.log_stream(pid, port, sinks)["lost"])
        pid = held.enter_context(versus.running(argv, port, folder / "log"))
        work = Work(tapes.of_size(shape.size - 2, "dns"), shape.connections, shape.depth, CHURN * (job == "churn"))
        load = held.enter_context(loading(session, work, Listener(f"127.0.0.1:{port}", [f"127.0.0.1:{upstreams[0]}"])))
        load.run(JIT_SECONDS if name == "netty" else session.seconds / 2)
        return calls_per_message(pid, lambda: load.run(2 * session.seconds)["messages"])


def syscalls(session: Session) -> Jobs:
    if subprocess.run([*COUNT_CALLS, "true"], capture_output=True).returncode != 0:
        print("skipping: perf may not count system calls here; it usually needs root", file=sys.stderr)
        return
    for job, shape in versus.JOBS.items():
        peers = [peer for peer in shape.peers if job == "bulk" or not peer.endswith("-tuned")]
        names = session.contenders(peer for peer in peers if job == "frames" or peer != "netty")
        if job != "idle":
            measures = {name: partial(headline_calls, session, name, job) for name in names}
            yield job, partial(session.in_turn, measures, 1)


def boss_share(rig: Rig, seconds: float) -> Figures:
    all_before, workers_before = rig.proxy.cpu_us(), rig.proxy.cpu_us("worker-")
    accepts = rig.loads[0].run(seconds)["messages"]
    workers = (rig.proxy.cpu_us("worker-") - workers_before) / accepts
    boss = (rig.proxy.cpu_us() - all_before) / accepts - workers
    return {"cost": boss, "worker_us": workers, "ceiling": 1e6 / boss, "workers_fed": workers / boss}


def boss_row(session: Session, workers: int, clients: int) -> Row:
    work = Work(tapes.of_size(128), clients, habits=CHURN, setup=Setup([], workers=workers))
    with rigged(session, "culvert", work) as rig:
        return session.in_turn({"culvert": partial(boss_share, rig, session.seconds)})


def boss(session: Session) -> Jobs:
    for workers, label in ((1, "one worker"), (2, "two workers")):
        for clients in (32, 512):
            yield f"{clients} clients, {label}", partial(boss_row, session, workers, clients)
