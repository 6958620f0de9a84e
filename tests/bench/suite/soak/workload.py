"""What the workloads of one run share, and what each must provide."""
import asyncio
import collections
import contextlib
import functools
import random
import ssl
from collections.abc import AsyncIterator, Coroutine

from ..daemon import LOOPBACK, Daemon
from ..machine import free_ports
from ..session import HOST, make_certificate

Activity = Coroutine[None, None, None]
Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]
MOST_PORTS = 50


class Run:
    """A listener whose name ends in _tls has TLS, and so do its clients."""

    def __init__(self, daemon: Daemon, seed: int, faults: bool) -> None:
        self.daemon, self.dice, self.faults = daemon, random.Random(seed), faults
        self.folder = daemon.config.parent
        self.pem = make_certificate(self.folder / "site.pem", "ecdsa")
        self.tally: collections.Counter[str] = collections.Counter()
        self.stopping = False
        unused = set(free_ports(MOST_PORTS)) - {daemon.metrics_port}
        self.ports: dict[str, int] = collections.defaultdict(unused.pop)  # by the name of a listener or a server

    def address(self, name: str) -> str:
        return f"{LOOPBACK}:{self.ports[name]}"

    def listener_keys(self, name: str) -> str:
        tls = f", tls: {{cert: {self.pem.name}, key: {self.pem.name}}}" if name.endswith("_tls") else ""
        return f"listen: {self.address(name)}{tls}"

    @functools.cached_property
    def client_tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.pem)

    @contextlib.asynccontextmanager
    async def connect(self, listener: str) -> AsyncIterator[Stream]:
        self.tally["connections"] += 1
        tls = {"ssl": self.client_tls, "server_hostname": HOST} if listener.endswith("_tls") else {}
        reader, writer = await asyncio.open_connection(LOOPBACK, self.ports[listener], **tls)
        with contextlib.closing(writer):
            yield reader, writer

    async def pause(self, least: float, most: float) -> bool:
        """Sleeps for a random number of seconds, and says whether the run goes on."""
        await asyncio.sleep(self.dice.uniform(least, most))
        return not self.stopping

    async def total(self, metric: str, label: str = "") -> int:
        return await asyncio.to_thread(self.daemon.total, metric, label)


class Workload:
    """Its parts of the configuration are YAML, by name, without the outer braces. An edition is one reload's."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def upstreams(self, edition: int) -> dict[str, str]:
        return {}

    def listeners(self, edition: int) -> dict[str, str]:
        raise NotImplementedError

    async def start_servers(self, held: contextlib.ExitStack) -> None:
        raise NotImplementedError

    def activities(self) -> list[Activity]:
        """Its clients and faults, which end soon after the run is stopping."""
        raise NotImplementedError

    async def check(self) -> None:
        """For what can be judged only when the activities have ended."""
