"""Jobs that an operator starts: `try`, `check`, a start, a reload, and questions to a busy daemon."""
import dataclasses
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import IO, Literal

from . import Figures, Row, configs, tapes
from .configs import Listener, Setup, nth_address
from .machine import connect, free_ports
from .pipeline_jobs import framed
from .processes import Process, cpu_seconds_at_exit, pinned, started
from .rig import RELAYS, Rig, Work, all_rigged
from .session import Jobs, Session
from .tapes import MIB


def feed(pipe: IO[bytes], block: bytes, count: int) -> None:
    with pipe:
        for _ in range(count):
            pipe.write(block)


def try_once(session: Session, work: Work, size: int) -> Figures:
    folder, (block, expected) = session.folder(), map(b"".join, zip(*work.tape.exchanges, strict=True))
    setup, count = Setup([Listener("127.0.0.1:9", ["127.0.0.1:10"], work.pipeline)]), size // len(block)
    argv = [session.culvert, "try", "--config", configs.command(session, "culvert", setup, folder)[-1], "front0"]
    with subprocess.Popen(pinned(argv), stdin=subprocess.PIPE, stdout=subprocess.PIPE, pipesize=MIB) as child:
        threading.Thread(target=feed, args=(child.stdin, block, count), daemon=True).start()
        if any(child.stdout.read(len(expected)) != expected for _ in range(count)) or child.stdout.read():
            child.kill()
            sys.exit("`try` wrote wrong bytes")
        return {"cost": 1000 * cpu_seconds_at_exit(child)}


def trying(session: Session) -> Jobs:
    works = {name: framed(name) for name in ("length_field", "line", "json")}
    works |= {name: framed("line", stage=name) for name in ("drop", "replace")}
    for name, work in works.items():
        for label, size in (("100 MiB", 100 * MIB), ("1 GiB", 1024 * MIB)):
            yield f"`{name}`/{label}", partial(session.in_turn, {"culvert": partial(try_once, session, work, size)}, 1)


def check_once(session: Session, setup: Setup, name: str) -> Figures:
    argv = pinned(configs.command(session, name, setup, session.folder(), only_check=True))
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        return {"cost": 1000 * cpu_seconds_at_exit(child)}


def milliseconds_to_relay(proxy: Process, probe: Listener, server: socket.socket, start: float) -> Figures:
    with proxy.reach(probe.address) as client, server.accept()[0] as accepted:
        client.sendall(b"x")
        if accepted.recv(1) != b"x":
            proxy.fail("relayed wrong bytes")
        return {"cost": 1000 * (time.monotonic() - start)}


def time_to_serve(session: Session, setup: Setup, name: str, reloads: bool) -> Figures:
    """A start or a reload is over when a listener that it adds has relayed a byte."""
    folder = session.folder()
    with socket.create_server(("127.0.0.1", 0)) as server:
        first, second = (Listener(f"127.0.0.1:{port}", [f"127.0.0.1:{server.getsockname()[1]}"])
                         for port in free_ports(2))

        def write(*probes: Listener) -> list[str]:
            edition = dataclasses.replace(setup, listeners=[*setup.listeners, *probes], reloads=True)
            return pinned(configs.command(session, name, edition, folder))

        argv, start = write(first), time.monotonic()
        with started(argv, folder) as proxy:
            figures = milliseconds_to_relay(proxy, first, server, start)
            if not reloads:
                return figures
            write(first, second)
            proxy.wait_until(proxy.is_at_rest, "come to rest")  # HAProxy's master ignores signals until then
            start = time.monotonic()
            proxy.child.send_signal(signal.SIGUSR2 if name == "haproxy" else signal.SIGHUP)
            return milliseconds_to_relay(proxy, second, server, start)


def lifecycle(what: Literal["listeners", "routes"], session: Session) -> Jobs:
    steps = {"`check`": check_once, "start": partial(time_to_serve, reloads=False),
             "reload": partial(time_to_serve, reloads=True)}
    for step, measure in steps.items():
        for count in (10, 1000, 10_000):
            port = free_ports(1)[0]
            listeners = [Listener(nth_address(1, n, port), [nth_address(2, n, port)]) for n in range(count)]
            if what == "routes":
                listeners = [dataclasses.replace(listeners[0], routes=count)]
            setup = Setup(listeners, connections=100)
            yield f"{step}, {count:,} {what}", partial(
                session.compare, RELAYS, partial(measure, session, setup), 1 if count > 1000 else None)


def converse(address: str, request: bytes) -> bytes:
    with connect(address) as connection:
        connection.sendall(request)
        return connection.makefile("rb").read()


def ask(session: Session, name: str, rig: Rig, question: str) -> bytes:
    admin = rig.proxy.log.with_name("admin.sock")
    if question == "scrape":
        return converse(rig.setup.metrics, b"GET /metrics HTTP/1.1\r\nHost: bench\r\nConnection: close\r\n\r\n")
    if name == "culvert":
        options = ["--json"] if question == "status" else []  # as text it asks twice, to show rates
        return subprocess.check_output([session.culvert, question, "--socket", admin, *options])
    return converse(f"unix:{admin}", {"status": b"show info; show stat\n", "connections": b"show sess\n"}[question])


def answer_cost(rig: Rig, get_answer: Callable[[], bytes], least_lines: int) -> Figures:
    repeats, before, start = 3, rig.proxy.cpu_us(), time.monotonic()
    if any(get_answer().count(b"\n") < least_lines for _ in range(repeats)):
        rig.proxy.fail("gave too short an answer")
    wall_ms = 1000 * (time.monotonic() - start) / repeats
    return {"cost": (rig.proxy.cpu_us() - before) / 1000 / repeats, "wall_ms": wall_ms}


def answers(session: Session, rigs: dict[str, Rig], question: str, least_lines: int) -> Row:
    return session.in_turn({name: partial(answer_cost, rig, partial(ask, session, name, rig, question), least_lines)
                            for name, rig in rigs.items()})


def admin(session: Session) -> Jobs:
    for count in (900, 9000):
        with all_rigged(session, Work(tapes.of_size(128), count, peers=("haproxy",)), metrics=True) as rigs:
            yield f"`status`, {count:,} open", partial(answers, session, rigs, "status", 5)
            yield f"`connections`, {count:,} open", partial(answers, session, rigs, "connections", count)
            yield f"a scrape, {count:,} open", partial(answers, session, rigs, "scrape", 20)
