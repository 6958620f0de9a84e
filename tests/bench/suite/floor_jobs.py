"""How far culvert is from the limits under it: a bare relay, system calls, and the one thread that accepts."""
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from functools import partial

from . import Figures, Row, tapes, tls_jobs, versus_jobs
from .configs import Setup, free_listener
from .machine import connect
from .processes import Process
from .rig import CHURN, JIT_SECONDS, Rig, Work, compare, launched, loading, rigged
from .session import Jobs, Session
from .streams import Sinks, log_stream

COUNT_CALLS = ["perf", "stat", "-x,", "-e", "raw_syscalls:sys_enter"]


def work_of(job: str, peers: tuple[str, ...] = (), workers: int = 1) -> Work:
    """A job of `versus` that has replies."""
    shape = versus_jobs.JOBS[job]
    return Work(tapes.of_size(shape.size - 2, "dns"), shape.connections, shape.depth, CHURN * (job == "churn"),
                shape.pipeline, peers=peers, setup=Setup([], workers=workers, netty=("framed",)))


def bare(session: Session) -> Jobs:
    accepting = ("nginx", "nginx-half", "bare-copy", "bare-boss")
    works = {
        "frames": work_of("frames", ("netty", "bare-copy")),
        "multiplex": work_of("multiplex", ("nginx", "bare-answer")),
        "bulk": work_of("bulk", ("nginx", "nginx-tuned", "bare-copy", "bare-splice")),
        "rpc, two workers": work_of("rpc", ("nginx", "bare-copy"), 2),
        "churn": work_of("churn", accepting),
        "churn, two workers": work_of("churn", accepting, 2),
    }
    for label, work in works.items():
        yield label, partial(compare, session, work, 4)
    yield "TLS passed through", partial(
        session.compare, accepting, partial(tls_jobs.measure, session, "passthrough", "1.3"))


def calls_per_message(proxy: Process, send_messages: Callable[[], float]) -> Figures:
    argv = [*COUNT_CALLS, "-p", ",".join(each.name for each in proxy.family()), "--", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as perf:
        perf.stdout.readline()
        messages = send_messages()
        return {"cost": int(perf.communicate()[1].split(b",")[0]) / messages}


def headline_calls(session: Session, job: str, name: str) -> Figures:
    """The proxy is set up as in `versus`, and the load has the same shape."""
    shape, setup = versus_jobs.JOBS[job], versus_jobs.setup_for(job)
    listener = setup.listeners[0]
    with Sinks(listener.servers if job == "syslog" else []) as sinks, launched(session, name, setup) as proxy:
        if job == "syslog":
            return calls_per_message(
                proxy, lambda: 1_000_000 - log_stream(proxy, listener.address, sinks, shape.size)["lost"])
        with loading(session, work_of(job), listener) as load:
            load.run(JIT_SECONDS if name == "netty" else session.seconds / 2)
            return calls_per_message(proxy, lambda: load.run(2 * session.seconds)["messages"])


def syscalls(session: Session) -> Jobs:
    if subprocess.run([*COUNT_CALLS, "true"], capture_output=True).returncode != 0:
        print("skipping: perf may not count system calls here; it usually needs root", file=sys.stderr)
        return
    for job, shape in versus_jobs.JOBS.items():
        peers = [peer for peer in shape.peers if job == "bulk" or not peer.endswith("-tuned")]
        peers = [peer for peer in peers if job == "frames" or peer != "netty"]
        if job != "idle":
            yield job, partial(session.compare, peers, partial(headline_calls, session, job), 1)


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


def backlog_cost(proxy: Process, address: str) -> Figures:
    """No load here can keep the boss busy, so its clients connect while culvert is stopped."""
    with contextlib.ExitStack() as held:
        os.killpg(proxy.child.pid, signal.SIGSTOP)
        clients = [held.enter_context(connect(address)) for _ in range(4000)]
        before = proxy.cpu_us("boss")
        os.killpg(proxy.child.pid, signal.SIGCONT)
        for client in reversed(clients):
            client.sendall(b"x")
            if client.recv(1) != b"x":
                proxy.fail("did not serve a client")
        cost = (proxy.cpu_us("boss") - before) / len(clients)
    proxy.wait_until(proxy.is_at_rest, "close its clients")
    return {"cost": cost, "ceiling": 1e6 / cost}


def backlog_row(session: Session, workers: int) -> Row:
    listener = free_listener(pipeline="echo")
    with launched(session, "culvert", Setup([listener], workers=workers)) as proxy:
        return session.in_turn({"culvert": partial(backlog_cost, proxy, listener.address)})


def boss(session: Session) -> Jobs:
    for workers, label in ((1, "one worker"), (2, "two workers")):
        yield f"a full backlog, {label}", partial(backlog_row, session, workers)
        for clients in (32, 512):
            yield f"{clients} clients, {label}", partial(boss_row, session, workers, clients)
