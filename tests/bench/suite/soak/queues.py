"""Numbered one-way messages, through a disk queue to a collector that fails. See docs/delivery.md for the rules."""
import asyncio
import contextlib
import hashlib
import re
import time

from ..daemon import PATIENCE, require
from .collector import Collector
from .workload import Activity, Run, Workload


def message(sender: int, number: int) -> bytes:
    head = b"%d %d " % (sender, number)
    return head + hashlib.shake_128(head).hexdigest(20 + number % 200).encode()


class Queue(Workload):
    """A plain sender and one with TLS, which each keep one connection for the whole run."""

    def __init__(self, run: Run, name: str, crashes: bool, retries: bool = False) -> None:
        super().__init__(run)
        self.name, self.crashes, self.retries = name, crashes, retries
        self.senders = [name, f"{name}_tls"]
        self.arrivals = [bytearray() for _ in self.senders]  # how often each message that was sent has arrived
        self.collector = Collector(run.ports[f"{name} collector"], self.take)
        self.outages = self.most_queued = 0

    def upstreams(self, edition: int) -> dict[str, str]:
        queue = f"{{path: {self.name}.queue, max_size: {100 + edition % 2}MiB}}"
        return {self.name: f"servers: [{self.run.address(f'{self.name} collector')}], queue: {queue}"}

    def listeners(self, edition: int) -> dict[str, str]:
        forward = f"{{to: {self.name}, mode: spread, match: none, retry: {self.retries}}}"
        return dict.fromkeys(self.senders, f"pipeline: [decode: line, forward: {forward}]")

    async def start_servers(self, held: contextlib.ExitStack) -> None:
        self.collector.start()

    def activities(self) -> list[Activity]:
        return [*map(self.send, range(len(self.senders))), self.fail_collector()]

    async def send(self, sender: int) -> None:
        arrivals = self.arrivals[sender]
        async with self.run.connect(self.senders[sender]) as (_, writer):
            while await self.run.pause(0, 0.05):
                numbers = range(len(arrivals), len(arrivals) + self.run.dice.randint(1, 50))
                arrivals += bytes(len(numbers))
                writer.write(b"".join(message(sender, number) + b"\n" for number in numbers))
                await asyncio.wait_for(writer.drain(), PATIENCE)

    def take(self, line: bytes) -> None:
        head = re.match(rb"(\d+) (\d+) ", line)
        require(head is not None and line == message(int(head[1]), int(head[2])), f"{self.name}: got {line!r:.60}")
        self.arrivals[int(head[1])][int(head[2])] += 1

    async def total(self, metric: str) -> int:
        return await self.run.total(f"culvert_{metric}", f'upstream="{self.name}"')

    async def fail_collector(self) -> None:
        while await self.run.pause(5, 15):
            await (self.collector.crash(self.run.dice.random()) if self.crashes else self.collector.stop())
            await self.run.pause(0.5, 5)
            self.most_queued = max(self.most_queued, await self.total("queued_messages"))
            self.collector.start()
            self.outages += 1

    async def drain(self) -> None:
        """The last outage may have only just ended."""
        deadline = time.monotonic() + 6 * PATIENCE
        while await self.total("queued_messages") > 0:
            require(time.monotonic() < deadline, f"{self.name}: the queue does not empty")
            await asyncio.sleep(0.1)
        await self.collector.stop()

    async def check(self) -> None:
        await self.drain()
        arrivals = b"".join(self.arrivals)
        missing, repeated = arrivals.count(0), arrivals.count(2)
        lost, retried = await self.total("lost_messages_total"), await self.total("retried_messages_total")
        figures = {"sent": len(arrivals), "missing": missing, "counted as lost": lost, "repeated": repeated,
                   "counted as retried": retried, "outages": self.outages, "most queued": self.most_queued}
        self.run.tally.update({f"{self.name} {what}": count for what, count in figures.items()})
        gaps = max(len(re.findall(b"\0+", each)) for each in self.arrivals)
        for holds, failure in [
            (missing <= lost, "messages are missing that were not counted as lost"),
            (lost == 0 or self.crashes, "messages were counted as lost, though the collector never crashed"),
            (lost <= retried or not self.retries, "messages were counted as lost without being retried"),
            (gaps <= self.outages, f"a sender's messages have {gaps} gaps, which is more than one for each outage"),
            (repeated <= (retried if self.retries else 0), "messages arrived twice that were not retried"),
            (max(arrivals) <= 2, "a message arrived three times"),
            (self.most_queued > 0 or self.outages == 0, "no message went to the disk"),
        ]:
            require(holds, f"{self.name}: {failure}")
