"""A server for one-way lines, which can stop in order, hang and crash."""
import asyncio
import contextlib
import socket
from collections.abc import Callable

from ..daemon import LOOPBACK, PATIENCE, require
from .echo_server import NO_LINGER

# culvert doubts two windows of messages after a crash, so a small one keeps its count of losses close to the truth.
RECEIVE_BUFFER = 32 * 1024


class Collector:
    """It uses bare sockets, since a stream would read ahead, and lose in a crash what culvert has seen it read."""

    def __init__(self, port: int, take: Callable[[bytes], None]) -> None:
        self.port, self.take = port, take
        self.unfinished: dict[socket.socket, bytes] = {}  # the last line so far, for each connection
        self.loop = asyncio.get_running_loop()

    def start(self) -> None:
        self.listener = socket.create_server((LOOPBACK, self.port))
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)
        self.listener.setblocking(False)
        self.loop.add_reader(self.listener, self.accept)

    def accept(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                connection = self.listener.accept()[0]
                self.unfinished[connection] = b""
                self.loop.add_reader(connection, self.read, connection)

    def read(self, connection: socket.socket) -> None:
        try:
            data = connection.recv(1 << 16)
        except ConnectionError:
            require(False, "culvert reset a collector")
        *lines, self.unfinished[connection] = (self.unfinished[connection] + data).split(b"\n")
        for line in lines:
            self.take(line)
        if not data:
            require(not self.unfinished[connection], "a collector's stream ended inside a line")
            self.close(connection)

    def close(self, connection: socket.socket) -> None:
        self.loop.remove_reader(connection)
        del self.unfinished[connection]
        connection.close()

    def stop_listening(self) -> None:
        self.loop.remove_reader(self.listener)
        self.accept()  # the kernel would reset those in the backlog
        self.listener.close()

    async def stop(self) -> None:
        """Sends FIN, and reads until culvert does so too."""
        self.stop_listening()
        for connection in self.unfinished:
            connection.shutdown(socket.SHUT_WR)
        async with asyncio.timeout(PATIENCE):
            while self.unfinished:
                await asyncio.sleep(0.01)

    async def crash(self, hang_seconds: float) -> None:
        self.stop_listening()
        for connection in self.unfinished:
            self.loop.remove_reader(connection)
        await asyncio.sleep(hang_seconds)
        for connection in list(self.unfinished):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, NO_LINGER)
            self.close(connection)
