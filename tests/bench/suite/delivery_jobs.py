"""What it costs not to lose messages: `retry`, an empty queue, and a queue that fills and drains."""
import contextlib
import dataclasses
import json
import os
import re
import selectors
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from . import Figures, Row, versus
from .processes import PATIENCE, Process, pinned, started
from .session import Jobs, Session

MIB = 1 << 20
SIZE = versus.JOBS["syslog"].size
HEADER = b"<134>Jan  1 00:00:00 host app: "
QUEUE = ", queue: {path: spool, max_size: 10GiB}"
SAFEGUARDS = {"culvert": ("", ""), "queue": (QUEUE, ""), "retry": ("", ", retry: true")}  # of upstream and forward

# Large batches and files, no checkpoints and no syncs. It sends each message as it came.
RSYSLOG = """global(workDirectory="{folder}")
module(load="imtcp")
input(type="imtcp" address="127.0.0.1" port="{port}" ruleset="relay")
template(name="raw" type="string" string="%rawmsg%")
ruleset(name="relay" {queue} queue.filename="spool" queue.maxFileSize="128m" queue.dequeueBatchSize="4096"
        queue.checkpointInterval="0" queue.syncQueueFiles="off" queue.timeoutEnqueue="600000") {{
  action(type="omfwd" protocol="tcp" target="127.0.0.1" port="{server}" template="raw"
         action.resumeRetryCount="-1" action.resumeInterval="1" action.resumeIntervalMax="1")
}}
"""
RSYSLOG_QUEUES = {
    "rsyslog": 'queue.type="Disk" queue.size="100000000"',
    # By default it would hold up the sender before it began to write.
    "rsyslog-assisted": 'queue.type="FixedArray" queue.size="100000" queue.highWatermark="50000"'
                        ' queue.lowWatermark="10000" queue.lightDelayMark="100000" queue.saveOnShutdown="on"',
}


@contextlib.contextmanager
def relay(session: Session, name: str, port: int, servers: list[int]) -> Iterator[Process]:
    folder = session.folder()
    if name in RSYSLOG_QUEUES:
        argv = ["/usr/sbin/rsyslogd", "-n", "-i", "NONE", "-f"]
        config = RSYSLOG.format(folder=folder, port=port, server=servers[0], queue=RSYSLOG_QUEUES[name])
    else:
        argv, (upstream, forward) = [session.culvert, "run", "--config"], SAFEGUARDS[name]
        pipeline = versus.JOBS["syslog"].pipeline.replace("spread", f"spread{forward}")
        config = ("workers: 1\nlog: {access: false}\nadmin: {socket: admin.sock}\n"
                  f"upstreams: {{bench: {{servers: {[f'127.0.0.1:{each}' for each in servers]}{upstream}}}}}\n"
                  f"listeners: {{bench: {{listen: '127.0.0.1:{port}', pipeline: {pipeline}}}}}\n")
    (folder / "proxy.conf").write_text(config)
    with started(pinned([*argv, str(folder / "proxy.conf")]), folder) as process:
        process.reach(f"127.0.0.1:{port}").close()
        yield process
    shutil.rmtree(folder)


def paced_stream(pid: int, port: int, servers: list[socket.socket]) -> Figures:
    """As `versus.log_stream`, but each burst waits for the last to arrive, so that a queue stays empty."""
    burst, bursts = b"%d %s" % (SIZE, HEADER.ljust(SIZE, b"x")) * 1000, 1000
    before, owed = versus.clocks(pid), 0
    with selectors.DefaultSelector() as ready, contextlib.ExitStack() as held:
        client = held.enter_context(socket.create_connection(("127.0.0.1", port)))
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for server in servers:
            ready.register(server, selectors.EVENT_READ)
        for _ in range(bursts):
            client.sendall(burst)
            owed += 1000
            while owed > 0:
                for key, _ in ready.select(10) or sys.exit(f"{owed} messages did not arrive"):
                    if key.fileobj in servers:
                        ready.register(held.enter_context(key.fileobj.accept()[0]), selectors.EVENT_READ)
                    else:
                        owed -= (key.fileobj.recv(MIB) or sys.exit("the proxy closed a server")).count(b"\n")
        return versus.per_message(pid, before, bursts * 1000) | {"lost": owed}


def safeguards(session: Session) -> Jobs:
    def measure(stream: Callable[[int, int, list[socket.socket]], Figures], name: str) -> Figures:
        port, *ports = versus.free_ports(1 + versus.JOBS["syslog"].servers)
        with contextlib.ExitStack() as held:
            servers = [held.enter_context(socket.create_server(("127.0.0.1", each))) for each in ports]
            proxy = held.enter_context(relay(session, name, port, ports))
            figures = stream(proxy.child.pid, port, servers)
            if figures["lost"]:
                proxy.fail(f"the servers were {figures['lost']} messages short")
            return {"cost": figures["cost"]}

    # A difference of a few percent needs more rounds than usual.
    longer = dataclasses.replace(session, rounds=4 * session.rounds)
    for job, stream in {"The servers keep up": paced_stream, "The sender never waits": versus.log_stream}.items():
        yield job, partial(longer.in_turn, {name: partial(measure, stream, name) for name in SAFEGUARDS})


def queued(session: Session, proxy: Process) -> int:
    argv = [session.culvert, "status", "--json", "--config", proxy.log.with_name("proxy.conf")]
    return json.loads(subprocess.check_output(argv))["upstreams"]["bench"]["queued"]


def cpu_seconds(proxy: Process) -> float:
    """Unlike `cpu_us`, it includes threads that have ended, as rsyslog's do."""
    reports = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2] for pid in versus.family(proxy.child.pid))
    return sum(int(ticks) for report in reports for ticks in report.split()[11:13]) / os.sysconf("SC_CLK_TCK")


def peak_bytes(proxy: Process) -> int:
    reports = (Path(f"/proc/{pid}/status").read_text() for pid in versus.family(proxy.child.pid))
    return sum(1024 * int(re.search(r"VmHWM:\s*(\d+)", report)[1]) for report in reports)


def collect(port: int, size: int) -> tuple[bytes, float]:
    """What a server gets, and the time of its longest connection, which leaves out the waits for a dial."""
    room = memoryview(bytearray(b"x") * size)  # touched now, so that reads do not wait for pages
    pieces, accepted, longest = {}, {}, 0.0
    with selectors.DefaultSelector() as ready, contextlib.ExitStack() as held:
        ready.register(server := held.enter_context(socket.create_server(("127.0.0.1", port))), selectors.EVENT_READ)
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


def outage(session: Session, name: str, lines: bytes) -> Figures:
    """Fills the queue while the server is down, and then drains it."""
    port, server_port = versus.free_ports(2)
    with relay(session, name, port, [server_port]) as proxy:
        cpu_before, start = cpu_seconds(proxy), time.monotonic()
        with socket.create_connection(("127.0.0.1", port)) as client:
            for at in range(0, len(lines), MIB):
                client.sendall(lines[at:at + MIB])
            client.shutdown(socket.SHUT_WR)
            if name in RSYSLOG_QUEUES:
                client.recv(1)  # it closes once it has queued the last
            else:
                proxy.wait_until(lambda: queued(session, proxy) == len(lines) // SIZE, "queue every message")
        fill = time.monotonic() - start

        received, drain = collect(server_port, len(lines))
        figures = {"cost": fill + drain, "fill": fill, "drain": drain, "cpu": cpu_seconds(proxy) - cpu_before,
                   "peak": peak_bytes(proxy) / MIB}
        if received != lines and sorted(received.splitlines()) != lines.splitlines():
            proxy.fail("other messages arrived than were sent")
        return figures


def queue(session: Session) -> Jobs:
    def compare(mib: int, most_rounds: int) -> Row:
        line = (HEADER + b"%09d ").ljust(SIZE - 6, b"x") + b"\n"
        lines = b"".join(line % number for number in range(mib * MIB // SIZE))
        return session.in_turn({"culvert": partial(outage, session, "queue", lines),
                                **{name: partial(outage, session, name, lines) for name in RSYSLOG_QUEUES}},
                               most_rounds)

    yield "100 MiB", partial(compare, 100, 3)
    yield "1 GiB", partial(compare, 1024, 1)
