"""Traffic that needs no load program: one-way streams, and connections that go quiet."""
import contextlib
import selectors
import socket
import ssl
import sys
import threading
import time
from collections.abc import Iterator

from . import Figures
from .configs import Listener
from .machine import connect, listen
from .processes import Process
from .session import HOST
from .tapes import MIB

SYSLOG_HEADER = b"<134>Jan  1 00:00:00 host app: "
BURSTS = 1000


class Sinks(contextlib.ExitStack):
    """Servers that only read. They listen from the start, so make them before the proxy."""

    def __init__(self, addresses: list[str]) -> None:
        super().__init__()
        self.ready = self.enter_context(selectors.DefaultSelector())
        self.servers = [self.enter_context(listen(address)) for address in addresses]
        for index, server in enumerate(self.servers):
            self.ready.register(server, selectors.EVENT_READ, index)

    def pieces(self, patience: float) -> Iterator[tuple[int, socket.socket, bytes]]:
        """Each read, after its server's index and its connection, until nothing has come for so long."""
        while events := self.ready.select(patience):
            for key, _ in events:
                if key.fileobj in self.servers:
                    self.ready.register(self.enter_context(key.fileobj.accept()[0]), selectors.EVENT_READ, key.data)
                elif piece := key.fileobj.recv(MIB):
                    yield key.data, key.fileobj, piece
                else:
                    self.ready.unregister(key.fileobj)

    def count_lines(self, wanted: int, patience: float) -> tuple[int, float]:
        """How many lines came, and when the last did."""
        lines, end = 0, 0.0
        for _, _, piece in self.pieces(patience):
            lines, end = lines + piece.count(b"\n"), time.monotonic()
            if lines >= wanted:
                break
        return lines, end


def syslog_burst(size: int) -> tuple[bytes, int]:
    """About 128 kB of octet-counted messages, and their number."""
    count = 128_000 // size
    return b"%d %s" % (size, SYSLOG_HEADER.ljust(size, b"x")) * count, count


def log_stream(proxy: Process, address: str, sinks: Sinks, size: int) -> Figures:
    """One syslog sender that never waits. Its messages are to reach the servers as lines."""
    burst, count = syslog_burst(size)

    def send() -> None:
        with connect(address) as client:
            for _ in range(BURSTS):
                client.sendall(burst)

    before, start = proxy.clocks(), time.monotonic()
    threading.Thread(target=send, daemon=True).start()
    lines, end = sinks.count_lines(BURSTS * count, 2)
    if not lines:
        proxy.fail("sent no line")
    return proxy.per_message(before, lines) | {"per_second": lines / (end - start), "lost": BURSTS * count - lines}


def paced_stream(proxy: Process, address: str, sinks: Sinks, size: int) -> Figures:
    """As `log_stream`, but each burst waits for the last to arrive, so that a queue stays empty."""
    (burst, count), before = syslog_burst(size), proxy.clocks()
    with connect(address) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(BURSTS):
            client.sendall(burst)
            if (lines := sinks.count_lines(count, 10)[0]) != count:
                proxy.fail(f"sent {lines} messages of a burst of {count}")
        return proxy.per_message(before, BURSTS * count) | {"lost": 0}


def idle_memory(proxy: Process, listener: Listener, connections: int, size: int, warm: int,
                tls: ssl.SSLContext | None = None) -> Figures:
    """Memory for a connection that has carried one message each way and gone quiet. The first `warm` do not count."""
    message = b"x" * size
    with listen(listener.servers[0]) as server, contextlib.ExitStack() as held:
        for count in range(warm + connections):
            if count == warm:
                before = proxy.resident_bytes()
            client = connect(listener.address)
            if tls:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client = tls.wrap_socket(client, server_hostname=HOST)
            held.enter_context(client).sendall(message)
            accepted = held.enter_context(server.accept()[0])
            accepted.sendall(accepted.makefile("rb").read(size))
            if client.makefile("rb").read(size) != message:
                sys.exit("wrong bytes came back")
        time.sleep(0.3 if tls else 0.5)
        return {"cost": max((proxy.resident_bytes() - before) / connections, 1)}
