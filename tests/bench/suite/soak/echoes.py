"""Clients in every mode that send random frames in rounds, and compare every byte that comes back."""
import asyncio
import contextlib
import sys
import time

from ..daemon import LOOPBACK, PATIENCE, require
from .echo_server import EchoServer, reset
from .workload import Activity, Run, Workload

MULTIPLEX = "decode: dns, forward: {to: pool, mode: multiplex, connections: 2, match"
LISTENERS = {
    "plain": "pipeline: [forward: {to: pool}]",
    "spliced": "pipeline: [forward: {to: pool}]",
    "framed": "pipeline: [decode: dns, forward: {to: pool}, encode: protobuf]",
    "routed": "routes: [{prefix: {hex: '00'}, pipeline: [forward: {to: pool}]}], pipeline: [decode: dns, echo]",
    "mirrored": "pipeline: [decode: dns, mirror: {to: pool}, forward: {to: pool}]",
    "spread": "pipeline: [decode: dns, forward: {to: pool, mode: spread}]",
    "ordered": f"pipeline: [{MULTIPLEX}: order}}]".replace("pool", "ordered"),
    "by_id": f"pipeline: [{MULTIPLEX}: id}}]".replace("pool", "by_id"),
}
TLS_LISTENERS = {f"{name}_tls": LISTENERS[name] for name in ("plain", "by_id")}
HARM = ("resets", "refusals", "wrong bytes")


def is_server_failure(reply: bytes, request: bytes) -> bool:
    """Where clients share a connection, culvert answers for a server that fails, since it takes the frames for DNS."""
    return len(reply) >= 14 and reply[2:4] == request[2:4] and reply[4] >= 0x80 and reply[5] == 2


class Echoes(Workload):
    def __init__(self, run: Run, listeners: dict[str, str]) -> None:
        super().__init__(run)
        self.pipelines = listeners
        self.servers = [EchoServer(run.ports[f"echo server {number}"]) for number in range(3)]
        self.server_failed = 0.0  # until when a server was last out

    def upstreams(self, edition: int) -> dict[str, str]:
        used = [f"{LOOPBACK}:{server.port}" for number, server in enumerate(self.servers)
                if edition % 2 or number != edition % 3]
        return dict.fromkeys(("pool", "ordered", "by_id"), f"servers: {used}")

    def listeners(self, edition: int) -> dict[str, str]:
        return self.pipelines

    async def start_servers(self, held: contextlib.ExitStack) -> None:
        for server in self.servers:
            await server.start()

    def activities(self) -> list[Activity]:
        lives = [sys.maxsize] * 3 + [1, 20]  # in rounds
        clients = [self.client(name, rounds) for name in self.pipelines for rounds in lives]
        return [*clients, self.fail_servers()] if self.run.faults else clients

    async def fail_servers(self) -> None:
        while await self.run.pause(2, 15):
            server = self.run.dice.choice(self.servers)
            self.server_failed = float("inf")
            server.fail()
            await self.run.pause(0, 1)
            await server.start()
            self.server_failed = time.monotonic()
            self.run.tally["server failures"] += 1

    async def client(self, listener: str, rounds: int) -> None:
        run = self.run
        while not run.stopping:
            last_whole = time.monotonic()
            try:
                async with run.connect(listener) as (reader, writer):
                    for _ in range(rounds):
                        began = time.monotonic()
                        if run.stopping or not await self.exchange(listener, reader, writer):
                            break
                        last_whole = began
            except ConnectionRefusedError:
                run.tally["refusals"] += 1
                return
            except (OSError, EOFError) as error:
                excused = self.server_failed >= last_whole
                run.tally["cut by a failed server" if excused else "resets"] += 1
                if not excused:
                    print(f"  {listener}: {error!r:.100}")

    async def exchange(self, listener: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
        dice, tally, faults = self.run.dice, self.run.tally, self.run.faults
        sizes = [60_000] * 20 if listener == "spliced" else dice.choices([8, 100, 3000], k=dice.randint(1, 40))
        frames = [size.to_bytes(2, "big") + dice.randbytes(size) for size in sizes]
        data = b"".join(frames)
        cut = dice.randrange(1, len(data))
        tally["bytes sent"] += len(data)
        writer.write(data[:cut])
        stalls = faults and dice.random() < 0.01
        await self.run.pause(0, 2 if stalls else 0.02)
        if faults and dice.random() < 0.01:
            tally["reset by their client"] += 1
            reset(writer)
            return False
        writer.write(data[cut:])
        await asyncio.wait_for(self.check_replies(frames, listener != "spread", reader), PATIENCE)
        return True

    async def check_replies(self, frames: list[bytes], in_order: bool, reader: asyncio.StreamReader) -> None:
        while frames:
            prefix = await reader.readexactly(2)
            frame = prefix + await reader.readexactly(int.from_bytes(prefix, "big"))
            if frame not in (frames[:1] if in_order else frames):
                if any(is_server_failure(frame, request) for request in frames):
                    raise EOFError("SERVFAIL")
                self.run.tally["wrong bytes"] += len(frame)
                raise EOFError("a wrong reply")
            frames.remove(frame)
            self.run.tally["bytes checked"] += len(frame)

    async def check(self) -> None:
        tally = self.run.tally
        tally.update(dict.fromkeys(HARM, 0))  # so that the figures show them
        require(not any(tally[name] for name in HARM), "traffic was harmed")
        for name in self.pipelines:
            labels = f'listener="{name}",direction="request"'
            tally["bytes that culvert counted"] += await self.run.total("culvert_bytes_total", labels)
        require(0 < tally["bytes checked"] <= tally["bytes that culvert counted"] <= tally["bytes sent"],
                "bytes are miscounted")
