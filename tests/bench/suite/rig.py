"""A proxy with wide_load on both sides of it, and the comparison of several such."""
import contextlib
import dataclasses
import functools
import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Literal

from . import Figures, Row, configs, versus
from .processes import Process, free_address, pinned, started
from .session import Session, compiled
from .tapes import Tape

RELAYS = ("haproxy", "nginx")
BULK_RELAYS = (*RELAYS, "haproxy-tuned", "nginx-tuned")
JIT_SECONDS = 4
Transport = Literal["plain", "tls", "unix"]


@dataclasses.dataclass(frozen=True)
class Work:
    tape: Tape
    connections: int
    depth: int = 1
    habits: tuple[str, ...] = ()  # further options of wide_load
    pipeline: str = configs.RELAY
    transport: Transport = "plain"
    servers: int = 1
    routes: int = 0
    peers: tuple[str, ...] = RELAYS
    setup: configs.Setup = configs.Setup([])


@dataclasses.dataclass
class Load:
    child: subprocess.Popen[str]
    tape: Tape

    def begin(self, seconds: float) -> None:
        print(seconds, file=self.child.stdin, flush=True)

    def finish(self) -> Figures:
        result = json.loads(self.child.stdout.readline() or sys.exit("the load failed"))
        return result | {"messages": result["exchanges"] * self.tape.messages}

    def run(self, seconds: float) -> Figures:
        self.begin(seconds)
        return self.finish()


def listener_for(session: Session, work: Work) -> configs.Listener:
    if work.transport == "unix":
        address, *servers = (f"unix:{session.folder()}/socket" for _ in range(1 + work.servers))
    else:
        front, back = versus.free_ports(2)
        address, servers = f"127.0.0.1:{front}", [configs.nth_address(0, n, back) for n in range(work.servers)]
    return configs.Listener(address, servers, work.pipeline, work.routes)


@contextlib.contextmanager
def loading(session: Session, work: Work, listener: configs.Listener) -> Iterator[Load]:
    tape = session.folder() / "tape"
    tape.write_bytes(work.tape.to_bytes())
    argv = [compiled("wide_load"), tape, listener.address, ",".join(listener.servers), *work.habits,
            f"connections={work.connections}", f"depth={work.depth}"]
    argv += [f"pem={session.pem}"] if work.transport == "tls" else []
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        if not child.stdout.readline():
            sys.exit("the load did not start")
        tape.unlink()
        yield Load(child, work.tape)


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
        setup = dataclasses.replace(
            works[0].setup, listeners=listeners, connections=max(1000, *(work.connections for work in works)),
            pem=session.pem if works[0].transport == "tls" else None, metrics=free_address() if metrics else None)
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
