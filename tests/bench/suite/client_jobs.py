"""Real clients and their servers, with the proxy between them."""
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from . import Figures, Row, configs
from .machine import free_address, port_of
from .processes import Process, started
from .rig import BULK_RELAYS, RELAYS, launched
from .session import Jobs, Session
from .tapes import MIB

Client = Callable[[int], float]  # runs against a port, and returns how many units it did


def output(*argv: object) -> str:
    return subprocess.run(list(map(str, argv)), check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


def redis_benchmark(requests: int, arguments: tuple[object, ...], port: int) -> float:
    output("redis-benchmark", "-h", "127.0.0.1", "-p", port, "-n", requests, *arguments)
    return requests


def sets_and_gets(seconds: float, pipelined: int, port: int) -> float:
    return 2 * redis_benchmark(int(seconds * 40_000) * pipelined // 2, ("-t", "set,get", "-P", pipelined), port)


def pgbench(seconds: float, port: int) -> float:
    clients, each = 8, int(seconds * 1000)
    output("pgbench", "-h", "127.0.0.1", "-p", port, "-U", "bench", "-nS", "-c", clients, "-t", each, "postgres")
    return clients * each


def iperf3(seconds: float, port: int) -> float:
    report = json.loads(output("iperf3", "-c", "127.0.0.1", "-p", port, "-n", int(seconds * 2000) * MIB, "--json"))
    return report["end"]["sum_received"]["bytes"] / MIB


@contextlib.contextmanager
def redis_server(session: Session) -> Iterator[str]:
    address = free_address()
    argv = ["redis-server", "--bind", "127.0.0.1", "--port", str(port_of(address)), "--save", ""]
    with started(argv, session.folder()) as server:
        server.reach(address).close()
        yield address


@contextlib.contextmanager
def postgres_server() -> Iterator[str]:
    programs, address = max(Path("/usr/lib/postgresql").glob("*/bin")), free_address()
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as name:
        folder, where = Path(name), ["-h", "127.0.0.1", "-p", str(port_of(address))]
        shutil.chown(folder, user or os.geteuid())
        subprocess.run([programs / "initdb", "--no-sync", "--no-locale", "-A", "trust", "-U", "bench", "data"],
                       user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        with started([f"{programs}/postgres", "-D", "data", "-F", "-k", "", *where], folder, user=user) as server:
            try:
                server.wait_until(lambda: "ready to accept" in server.log.read_text(), "become ready")
                subprocess.run(["pgbench", *where, "-U", "bench", "-i", "postgres"], check=True, capture_output=True)
                yield address
            finally:
                server.child.terminate()  # its children have sessions of their own, and it has shared memory to free
                server.child.wait()


@contextlib.contextmanager
def iperf3_server(session: Session) -> Iterator[str]:
    address = free_address()
    argv = ["iperf3", "-s", "-B", "127.0.0.1", "-p", str(port_of(address)), "--forceflush"]
    with started(argv, session.folder()) as server:
        server.wait_until(lambda: "listening" in server.log.read_text(), "listen")
        yield address


def cost(proxy: Process, client: Client, port: int) -> Figures:
    before = proxy.cpu_us()
    units = client(port)
    return {"cost": (proxy.cpu_us() - before) / units}


def through(session: Session, server: str, client: Client, peers: tuple[str, ...] = RELAYS) -> Row:
    with contextlib.ExitStack() as held:
        measures = {}
        for name in session.contenders(peers):
            front = free_address()
            proxy = held.enter_context(launched(session, name, configs.Setup([configs.Listener(front, [server])])))
            proxy.wait_until(proxy.is_at_rest, "come to rest")
            measures[name] = partial(cost, proxy, client, port_of(front))
        return session.in_turn(measures)


def clients(session: Session) -> Jobs:
    seconds = session.seconds
    with redis_server(session) as server:
        yield "`redis-benchmark`, a request", partial(through, session, server, partial(sets_and_gets, seconds, 1))
        yield "`redis-benchmark -P 16`, a request", partial(
            through, session, server, partial(sets_and_gets, seconds, 16))
    with postgres_server() as server:
        yield "`pgbench -S`, a transaction", partial(through, session, server, partial(pgbench, seconds))
    with iperf3_server(session) as server:
        yield "`iperf3`, a MiB", partial(through, session, server, partial(iperf3, seconds), BULK_RELAYS)
