"""A proxy with the load program on both sides of it, and the comparison of several such."""
import contextlib
import dataclasses
import functools
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import Literal

from . import Figures, Row, configs
from .machine import free_address, free_ports
from .processes import Process, pinned, started
from .session import Session, compiled
from .tapes import KIB, Tape

RELAYS = ("haproxy", "nginx")
BULK_RELAYS = (*RELAYS, "haproxy-tuned", "nginx-tuned")
CHURN = ("churn=1",)
JIT_SECONDS = 4
Transport = Literal["plain", "tls", "unix"]


@dataclasses.dataclass(frozen=True)
class Work:
    tape: Tape | str  # or the name of one that the load program makes itself
    connections: int
    depth: int = 1
    habits: tuple[str, ...] = ()  # further options of the load program
    pipeline: str = configs.RELAY
    transport: Transport = "plain"
    servers: int = 1
    routes: int = 0
    peers: tuple[str, ...] = RELAYS
    setup: configs.Setup = configs.Setup([])


@dataclasses.dataclass
class Load:
    child: subprocess.Popen[str]
    messages: int  # in each exchange

    def begin(self, seconds: float) -> None:
        print(seconds, file=self.child.stdin, flush=True)

    def finish(self) -> Figures:
        result = json.loads(self.child.stdout.readline() or sys.exit("the load failed"))
        return result | {"messages": result["exchanges"] * self.messages or sys.exit("no message came back")}

    def run(self, seconds: float) -> Figures:
        self.begin(seconds)
        return self.finish()


def depth_for(size: int) -> int:
    """As many messages as keep a connection busy."""
    return min(256, 256 * KIB // size)


def listener_for(session: Session, work: Work) -> configs.Listener:
    if work.transport == "unix":
        address, *servers = (f"unix:{session.folder()}/socket" for _ in range(1 + work.servers))
    else:
        front, back = free_ports(2)
        address, servers = f"127.0.0.1:{front}", [configs.nth_address(0, n, back) for n in range(work.servers)]
    return configs.Listener(address, servers, work.pipeline, work.routes)


@contextlib.contextmanager
def loading(session: Session, work: Work, listener: configs.Listener) -> Iterator[Load]:
    file, is_recorded = session.folder() / "tape", isinstance(work.tape, Tape)
    if is_recorded:
        file.write_bytes(work.tape.to_bytes())
    argv = [compiled("load", "load/*"), f"tape={file if is_recorded else work.tape}", f"proxy={listener.address}",
            f"servers={','.join(listener.servers)}", f"connections={work.connections}", f"depth={work.depth}",
            *work.habits]
    argv += [f"pem={session.pem}", "client_tls=1", "server_tls=1"] if work.transport == "tls" else []
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        if not child.stdout.readline():
            sys.exit("the load did not start")
        file.unlink(missing_ok=True)
        yield Load(child, work.tape.messages if is_recorded else 1)


@contextlib.contextmanager
def launched(session: Session, name: str, setup: configs.Setup) -> Iterator[Process]:
    """A proxy that listens, and that has had no client yet."""
    folder = session.folder()
    with started(pinned(configs.command(session, name, setup, folder), setup.workers), folder) as proxy:
        proxy.wait_to_listen(setup.listeners[-1].address)
        yield proxy
    shutil.rmtree(folder)


def steady_cost(session: Session, proxy: Process, work: Work, listener: configs.Listener, warm_up: float,
                seconds: float) -> Figures:
    """The cost of a message in the middle of traffic, which does not pause after its warm-up."""
    with loading(session, dataclasses.replace(work, habits=(*work.habits, "steady=1")), listener) as load:
        load.begin(warm_up)
        load.begin(seconds)
        load.child.stdout.readline()
        before = proxy.clocks()
        result = load.finish()
        figures = proxy.per_message(before, result["messages"]) | {"per_second": result["messages"] / result["seconds"]}
        return figures | {key: value for key, value in result.items() if key.endswith("_us")}


@dataclasses.dataclass
class Rig:
    proxy: Process
    loads: list[Load]
    setup: configs.Setup

    def cost(self, seconds: float) -> Figures:
        before = self.proxy.cpu_us()
        result = self.loads[0].run(seconds)
        return {"cost": (self.proxy.cpu_us() - before) / result["messages"],
                "per_second": result["messages"] / result["seconds"]}


@contextlib.contextmanager
def rigged(session: Session, name: str, *works: Work, metrics: bool = False) -> Iterator[Rig]:
    """A warm proxy, with a listener and a load for each work."""
    folder, listeners, loads = session.folder(), [], []
    with contextlib.ExitStack() as proxy_held, contextlib.ExitStack() as loads_held:
        for work in works:
            listeners.append(listener_for(session, work))
            loads.append(loads_held.enter_context(loading(session, work, listeners[-1])))
        pem = session.pem if works[0].transport == "tls" else None
        setup = dataclasses.replace(
            works[0].setup, listeners=listeners, connections=max(1000, *(work.connections for work in works)),
            client_pem=pem, server_pem=pem, metrics=free_address() if metrics else None)
        argv = pinned(configs.command(session, name, setup, folder), setup.workers)
        proxy = proxy_held.enter_context(started(argv, folder))
        for listener, load in zip(listeners, loads, strict=True):
            proxy.reach(listener.address).close()
            load.run(JIT_SECONDS if name == "netty" else session.seconds / 2)
        yield Rig(proxy, loads, setup)


@contextlib.contextmanager
def all_rigged(session: Session, *works: Work, metrics: bool = False) -> Iterator[dict[str, Rig]]:
    with contextlib.ExitStack() as held:
        yield {name: held.enter_context(rigged(session, name, *works, metrics=metrics))
               for name in session.contenders(works[0].peers)}


def compare(session: Session, work: Work, share: float = 1, most_rounds: int | None = None) -> Row:
    """CPU time per message, over that share of the usual time."""
    with all_rigged(session, work) as rigs:
        return session.in_turn({name: functools.partial(rig.cost, share * session.seconds)
                                for name, rig in rigs.items()}, most_rounds)
