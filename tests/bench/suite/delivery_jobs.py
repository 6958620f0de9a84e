"""What it costs not to lose messages: `retry`, an empty queue, and a queue that fills and drains."""
import contextlib
import dataclasses
import json
import os
import re
import selectors
import socket
import subprocess
import time
from collections.abc import Callable
from functools import partial

from . import Figures, Row, versus_jobs
from .configs import Setup, free_listener
from .machine import connect, listen
from .processes import PATIENCE, Process
from .rig import launched
from .session import Jobs, Session
from .streams import SYSLOG_HEADER, Sinks, log_stream, paced_stream
from .tapes import KIB, MIB

SYSLOG = versus_jobs.JOBS["syslog"]
LARGE = 16 * KIB
QUEUE = "queue: {path: spool, max_size: 10GiB}"
SAFEGUARDS = {  # keys of the upstream and of the forward
    "culvert": ("", ""), "culvert-queue": (QUEUE, ""), "culvert-retry": ("", ", retry: true")}

# Large batches and files, no checkpoints and no syncs. It sends each message as it came.
RSYSLOG = """global(workDirectory="@FOLDER@" maxMessageSize="{longest}")
module(load="imtcp")
input(type="imtcp" address="127.0.0.1" port="@PORT@" ruleset="relay")
template(name="raw" type="string" string="%rawmsg%")
ruleset(name="relay" {queue} queue.filename="spool" queue.maxFileSize="128m" queue.dequeueBatchSize="4096"
        queue.checkpointInterval="0" queue.syncQueueFiles="off" queue.timeoutEnqueue="600000") {{
  action(type="omfwd" protocol="tcp" target="127.0.0.1" port="@0@" template="raw"
         action.resumeRetryCount="-1" action.resumeInterval="1" action.resumeIntervalMax="1")
}}
"""
RSYSLOG_QUEUES = {
    "rsyslog": 'queue.type="Disk" queue.size="100000000"',
    # By default it would hold up the sender before it began to write.
    "rsyslog-assisted": 'queue.type="FixedArray" queue.size="100000" queue.highWatermark="50000"'
                        ' queue.lowWatermark="10000" queue.lightDelayMark="100000" queue.saveOnShutdown="on"',
}


def safeguards(session: Session) -> Jobs:
    def measure(stream: Callable[[Process, str, Sinks, int], Figures], size: int, name: str) -> Figures:
        upstream, forward = SAFEGUARDS[name]
        listener = free_listener(SYSLOG.servers, SYSLOG.pipeline.replace("spread", f"spread{forward}"))
        setup = Setup([listener], upstream=upstream)
        with Sinks(listener.servers) as sinks, launched(session, "culvert", setup) as proxy:
            figures = stream(proxy, listener.address, sinks, size)
            if figures["lost"]:
                proxy.fail(f"the servers were {figures['lost']} messages short")
            return {"cost": figures["cost"]}

    # A difference of a few percent needs more rounds than usual.
    longer = dataclasses.replace(session, rounds=4 * session.rounds)
    for label, size in (("", SYSLOG.size), (", 16 KiB", LARGE)):
        for job, stream in {"The servers keep up": paced_stream, "The sender never waits": log_stream}.items():
            yield job + label, partial(
                longer.in_turn, {name: partial(measure, stream, size, name) for name in SAFEGUARDS})


def queued(session: Session, proxy: Process) -> int:
    argv = [session.culvert, "status", "--json", "--config", proxy.log.with_name("proxy.conf")]
    return json.loads(subprocess.check_output(argv))["upstreams"]["pool0"]["queued"]


def cpu_seconds(proxy: Process) -> float:
    """Unlike `cpu_us`, it includes threads that have ended, as rsyslog's do."""
    reports = ((member / "stat").read_text().rpartition(")")[2] for member in proxy.family())
    return sum(int(ticks) for report in reports for ticks in report.split()[11:13]) / os.sysconf("SC_CLK_TCK")


def peak_bytes(proxy: Process) -> int:
    reports = ((member / "status").read_text() for member in proxy.family())
    return sum(1024 * int(re.search(r"VmHWM:\s*(\d+)", report)[1]) for report in reports)


def collect(address: str, size: int) -> tuple[bytes, float]:
    """What a server gets, and the time of its longest connection, which leaves out the waits for a dial."""
    room = memoryview(bytearray(b"x") * size)  # touched now, so that reads do not wait for pages
    pieces, accepted, longest = {}, {}, 0.0
    with selectors.DefaultSelector() as ready, contextlib.ExitStack() as held:
        ready.register(server := held.enter_context(listen(address)), selectors.EVENT_READ)
        while room and (events := ready.select(PATIENCE)):
            if (link := events[0][0].fileobj) is server:
                ready.register(link := held.enter_context(server.accept()[0]), selectors.EVENT_READ)
                pieces[link], accepted[link] = [], time.monotonic()
            elif count := link.recv_into(room):
                pieces[link].append(room[:count])
                room, longest = room[count:], max(longest, time.monotonic() - accepted[link])
            else:
                ready.unregister(link)
    return b"".join(piece for stream in pieces.values() for piece in stream), longest


def outage(session: Session, lines: bytes, size: int, name: str) -> Figures:
    """Fills the queue while the server is down, and then drains it."""
    listener, longest = free_listener(1, SYSLOG.pipeline), max(8 * KIB, 2 * size)
    rules = {peer: RSYSLOG.format(queue=queue, longest=longest) for peer, queue in RSYSLOG_QUEUES.items()}
    with launched(session, name, Setup([listener], upstream=QUEUE, rules=rules)) as proxy:
        cpu_before, start = cpu_seconds(proxy), time.monotonic()
        with connect(listener.address) as client:
            for at in range(0, len(lines), MIB):
                client.sendall(lines[at:at + MIB])
            client.shutdown(socket.SHUT_WR)
            if name in RSYSLOG_QUEUES:
                client.recv(1)  # it closes once it has queued the last
            else:
                proxy.wait_until(lambda: queued(session, proxy) == len(lines) // size, "queue every message")
        fill = time.monotonic() - start

        received, drain = collect(listener.servers[0], len(lines))
        figures = {"cost": fill + drain, "fill_s": fill, "drain_s": drain, "cpu_s": cpu_seconds(proxy) - cpu_before,
                   "peak_mib": peak_bytes(proxy) / MIB}
        if received != lines and sorted(received.splitlines()) != lines.splitlines():
            proxy.fail("other messages arrived than were sent")
        return figures


def queue(session: Session) -> Jobs:
    def compare(mib: int, size: int, peers: list[str], most_rounds: int) -> Row:
        line = (SYSLOG_HEADER + b"%09d ").ljust(size - 6, b"x") + b"\n"
        lines = b"".join(line % number for number in range(mib * MIB // size))
        return session.compare(peers, partial(outage, session, lines, size), most_rounds)

    yield "100 MiB", partial(compare, 100, SYSLOG.size, list(RSYSLOG_QUEUES), 3)
    yield "1 GiB", partial(compare, 1024, SYSLOG.size, list(RSYSLOG_QUEUES), 1)
    # The disk-assisted queue would keep so few messages in memory.
    yield "100 MiB, in messages of 16 KiB", partial(compare, 100, LARGE, ["rsyslog"], 3)
