"""Reloads and upgrades under checked traffic in every mode, and the soak."""
import argparse
import asyncio
import collections
import contextlib
import dataclasses
import random
import socket
import statistics
import struct
import sys
import time

from . import Figures, Table
from .daemon import LOOPBACK, PATIENCE, Daemon, require
from .machine import free_ports

NO_LINGER = struct.pack("ii", 1, 0)
MULTIPLEX = "decode: dns, forward: {to: pool, mode: multiplex, connections: 2, match"
LISTENERS = {
    "plain": "pipeline: [forward: {to: pool}]",
    "spliced": "pipeline: [forward: {to: pool}]",
    "framed": "pipeline: [decode: dns, forward: {to: pool}, encode: protobuf]",
    "routed": "routes: [{prefix: {hex: '00'}, pipeline: [forward: {to: pool}]}]\n    pipeline: [decode: dns, echo]",
    "mirrored": "pipeline: [decode: dns, mirror: {to: pool}, forward: {to: pool}]",
    "spread": "pipeline: [decode: dns, forward: {to: pool, mode: spread}]",
    "ordered": f"pipeline: [{MULTIPLEX}: order}}]".replace("pool", "ordered"),
    "by_id": f"pipeline: [{MULTIPLEX}: id}}]".replace("pool", "by_id"),
}


class EchoServer:
    def __init__(self, port: int) -> None:
        self.port = port
        self.writers: set[asyncio.StreamWriter] = set()

    async def start(self) -> None:
        self.server = await asyncio.start_server(self.serve, LOOPBACK, self.port, backlog=1024)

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


def reset(writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, NO_LINGER)
    writer.transport.abort()


@dataclasses.dataclass
class Traffic:
    """Clients that send random frames in rounds, and compare every byte that comes back."""

    ports: dict[str, int]
    dice: random.Random
    faults: bool
    tally: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    server_failed: float = 0  # until when a server was last out
    stopping: bool = False

    async def client(self, listener: str, rounds: int) -> None:
        while not self.stopping:
            self.tally["connections"] += 1
            last_whole = time.monotonic()
            try:
                reader, writer = await asyncio.open_connection(LOOPBACK, self.ports[listener])
                with contextlib.closing(writer):
                    for _ in range(rounds):
                        began = time.monotonic()
                        if self.stopping or not await self.exchange(listener, reader, writer):
                            break
                        last_whole = began
            except ConnectionRefusedError:
                self.tally["refusals"] += 1
                return
            except (OSError, EOFError) as error:
                excused = self.server_failed >= last_whole
                self.tally["cut by a failed server" if excused else "resets"] += 1
                if not excused:
                    print(f"  {listener}: {error!r:.100}")

    async def exchange(self, listener: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
        sizes = (
            [60_000] * 20 if listener == "spliced" else self.dice.choices([8, 100, 3000], k=self.dice.randint(1, 40))
        )
        frames = [size.to_bytes(2, "big") + self.dice.randbytes(size) for size in sizes]
        data = b"".join(frames)
        cut = self.dice.randrange(1, len(data))
        self.tally["bytes sent"] += len(data)
        writer.write(data[:cut])
        stalls = self.faults and self.dice.random() < 0.01
        await asyncio.sleep(self.dice.random() * (2 if stalls else 0.02))
        if self.faults and self.dice.random() < 0.01:
            self.tally["reset by their client"] += 1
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
                self.tally["wrong bytes"] += len(frame)
                raise EOFError("a wrong reply")
            frames.remove(frame)
            self.tally["bytes checked"] += len(frame)


def traffic_config(traffic: Traffic, servers: list[EchoServer], edition: int) -> str:
    """Each edition has other servers and another setting, so that a reload has work to do."""
    used = [f"{LOOPBACK}:{server.port}" for server in servers if edition % 2 or server is not servers[edition % 3]]
    text = "upstreams:\n" + "".join(f"  {name}: {{servers: {used}}}\n" for name in ("pool", "ordered", "by_id"))
    return f"{text}listeners:\n" + "".join(
        f"  {name}:\n    listen: {LOOPBACK}:{traffic.ports[name]}\n    idle_timeout: {100 + edition}s\n    {body}\n"
        for name, body in LISTENERS.items()
    )


async def fail_servers(traffic: Traffic, servers: list[EchoServer]) -> None:
    while not traffic.stopping:
        await asyncio.sleep(traffic.dice.uniform(2, 15))
        server = traffic.dice.choice(servers)
        traffic.server_failed = float("inf")
        server.fail()
        await asyncio.sleep(traffic.dice.random())
        await server.start()
        traffic.server_failed = time.monotonic()
        traffic.tally["server failures"] += 1


async def operate(daemon: Daemon, traffic: Traffic, servers: list[EchoServer], seconds: float) -> Figures:
    """Reloads and upgrades: 100 and 10, or more until the time is up. Returns the footprint in the last two fifths."""
    start, footprints, edition = time.monotonic(), [], 0
    while (progress := min(edition / 100, (time.monotonic() - start) / seconds)) < 1:
        edition += 1
        daemon.configure(traffic_config(traffic, servers, edition))
        for name in ["reload"] + ["upgrade"] * (progress < 0.5 and edition % 5 == 0):
            result = await asyncio.to_thread(daemon.command, name)
            require(result.returncode == 0, result.stderr)
            traffic.tally[f"{name}s"] += 1
        await asyncio.sleep(traffic.dice.random() * (1 if traffic.faults else 0.1))
        footprint = await asyncio.to_thread(daemon.footprint)
        footprints += [footprint] * (progress >= 0.6)
    middle, figures = len(footprints) // 2, {}
    for index, unit in enumerate(["mib", "descriptors"]):
        early, late = (statistics.median(f[index] for f in half) for half in (footprints[:middle], footprints[middle:]))
        figures |= {f"earlier_{unit}": early, f"later_{unit}": late}
        require(late <= 1.1 * early, f"the daemon grew: {figures}")
    return figures


async def run_traffic(daemon: Daemon, seed: int, soak_seconds: float) -> Figures:
    ports = free_ports(len(LISTENERS) + 3)
    servers = [EchoServer(ports.pop()) for _ in range(3)]
    traffic = Traffic(dict(zip(LISTENERS, ports, strict=True)), random.Random(seed), faults=soak_seconds > 0)
    for server in servers:
        await server.start()
    daemon.configure(traffic_config(traffic, servers, 1))
    with daemon.running():
        lives = [sys.maxsize] * 3 + [1, 20]  # in rounds
        tasks = [asyncio.create_task(traffic.client(name, rounds)) for name in LISTENERS for rounds in lives]
        if traffic.faults:
            tasks.append(asyncio.create_task(fail_servers(traffic, servers)))
        footprint = await operate(daemon, traffic, servers, soak_seconds or 1e-9)
        traffic.stopping = True
        await asyncio.gather(*tasks)
        await asyncio.sleep(2)

        tally, failures = traffic.tally, ("resets", "refusals", "wrong bytes")
        tally["bytes that culvert counted"] = daemon.total("culvert_bytes_total", 'direction="request"')
        counts = {name.replace(" ", "_"): tally[name] for name in sorted({*tally, *failures})}
        require(not any(tally[name] for name in failures), f"traffic was harmed: {counts}")
        require(tally["bytes checked"] <= tally["bytes that culvert counted"] <= tally["bytes sent"],
                f"bytes miscounted: {counts}")
        require(daemon.total("culvert_connections") == 0, "connections are left open")
        require(daemon.total("culvert_connections_closed_total") == tally["connections"], "connections miscounted")
        return footprint | counts


def steady(daemon: Daemon, args: argparse.Namespace) -> Table:
    figures = asyncio.run(run_traffic(daemon, args.seed, 60 * args.soak))
    return {"soak" if args.soak else "steady": {"culvert": figures}}
