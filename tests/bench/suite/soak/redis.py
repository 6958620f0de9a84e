"""Clients that keep one connection for the whole run, and share a pool to a real Redis that is killed now and then."""
import asyncio
import contextlib
import dataclasses
import time

from ..daemon import LOOPBACK, PATIENCE, require
from ..machine import connect
from ..processes import started
from .workload import Activity, Run, Workload

# Redis writes each command to its file before it replies, so a kill loses none that has been answered.
DURABLE = ["--save", "", "--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-min-size", "1mb"]
NOT_RUN = (b"-ERR no server is available\r\n", b"-LOADING Redis is loading the dataset in memory\r\n")
IN_DOUBT = b"-ERR the connection to the server ended before its reply\r\n"
LISTENERS = ("redis", "redis_tls")


def command(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)


@dataclasses.dataclass
class Counter:
    """What one client knows of the key that only it increments."""

    value: int = 0
    doubts: int = 0  # increments since then that may have run

    def accepts(self, reply: bytes) -> bool:
        if not reply.startswith(b":") or not 1 <= int(reply[1:]) - self.value <= 1 + self.doubts:
            return False
        self.value, self.doubts = int(reply[1:]), 0
        return True


class Redis(Workload):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.server = contextlib.ExitStack()  # closing it kills Redis
        self.server_failed = 0.0  # until when it was last out

    def listeners(self, edition: int) -> dict[str, str]:
        forward = f"{{to: {self.run.address('redis server')}, mode: multiplex, connections: 2}}"
        return dict.fromkeys(LISTENERS, f"pipeline: [decode: redis, forward: {forward}]")

    async def start_servers(self, held: contextlib.ExitStack) -> None:
        held.enter_context(self.server)
        await self.start_redis()

    async def start_redis(self) -> None:
        def answers() -> bool:
            with contextlib.suppress(ConnectionError), connect(self.run.address("redis server")) as direct:
                direct.sendall(command(b"PING"))
                return direct.recv(100) == b"+PONG\r\n"
            return False

        argv = ["redis-server", "--bind", LOOPBACK, "--port", str(self.run.ports["redis server"]), *DURABLE]
        process = self.server.enter_context(started(argv, self.run.folder))
        await asyncio.to_thread(process.wait_until, answers, "answer", 0.01)

    def activities(self) -> list[Activity]:
        clients = [self.client(name, database) for name in LISTENERS for database in (0, 0, 1)]
        return [*clients, self.restart_redis()]

    async def restart_redis(self) -> None:
        while await self.run.pause(10, 20):
            self.server_failed = float("inf")
            self.server.close()
            await self.run.pause(0, 4)  # culvert gives up on a command after 3 s
            await self.start_redis()
            self.server_failed = time.monotonic()
            self.run.tally["redis restarts"] += 1

    async def client(self, listener: str, database: int) -> None:
        run, counter = self.run, Counter()
        key = run.dice.randbytes(8).hex().encode()
        async with run.connect(listener) as (reader, writer):
            writer.write(command(b"SELECT", b"%d" % database))
            require(await asyncio.wait_for(reader.readline(), PATIENCE) == b"+OK\r\n", f"{listener}: SELECT failed")
            while await run.pause(0, 0.05):
                texts = [run.dice.randbytes(size).hex().encode()
                         for size in run.dice.choices([4, 50, 1500], k=run.dice.randint(1, 10))]
                began = time.monotonic()
                writer.write(b"".join(command(b"INCR", key) + command(b"ECHO", text) for text in texts))
                async with asyncio.timeout(PATIENCE):
                    for text in texts:
                        reply = await reader.readline()
                        counter.doubts += reply == IN_DOUBT
                        require(self.excuses(reply, began) or counter.accepts(reply),
                                f"{listener}: INCR gave {reply!r:.80} after {counter}")
                        reply = await reader.readline()
                        reply += await reader.readline() if reply.startswith(b"$") else b""
                        require(self.excuses(reply, began) or reply == b"$%d\r\n%s\r\n" % (len(text), text),
                                f"{listener}: ECHO gave {reply!r:.80}")
                run.tally["redis replies checked"] += 2 * len(texts)

    def excuses(self, reply: bytes, sent: float) -> bool:
        excused = reply in (*NOT_RUN, IN_DOUBT) and sent <= self.server_failed
        self.run.tally["redis errors in outages"] += excused
        return excused
