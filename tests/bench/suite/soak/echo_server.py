"""A server that sends back what it gets, and can crash."""
import asyncio
import contextlib
import socket
import ssl
import struct

from ..daemon import LOOPBACK

NO_LINGER = struct.pack("ii", 1, 0)


def reset(writer: asyncio.StreamWriter) -> None:
    if writer.transport.is_closing():
        return
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, NO_LINGER)
    writer.transport.abort()


class EchoServer:
    def __init__(self, port: int, tls: ssl.SSLContext | None = None) -> None:
        self.port, self.tls = port, tls
        self.writers: set[asyncio.StreamWriter] = set()

    async def start(self) -> None:
        self.server = await asyncio.start_server(self.serve, LOOPBACK, self.port, backlog=1024, ssl=self.tls)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.writers.add(writer)
        with contextlib.suppress(OSError, asyncio.CancelledError):
            while data := await reader.read(1 << 18):
                writer.write(data)
                await writer.drain()
        self.writers.remove(writer)
        writer.close()

    def fail(self) -> None:
        self.server.close()
        for writer in self.writers:
            reset(writer)
