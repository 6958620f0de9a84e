"""How long an upgrade pauses open connections."""
import argparse
import contextlib
import gc
import json
import re
import selectors
import socket
import ssl
import statistics
import subprocess
import time
from collections.abc import Iterator

from . import Figures, Table
from .daemon import LOOPBACK, PATIENCE, Daemon, require, round_trip, scrape
from .machine import free_ports
from .session import HOST, make_certificate


def longest_round_trip(probes: list[tuple[socket.socket, socket.socket]], command: list[str]) -> tuple[float, float]:
    """Bounces a byte over each probe while the command runs. Returns the command's time and the slowest trip."""
    sent, longest, start, end = {}, 0.0, time.monotonic(), None
    with selectors.DefaultSelector() as ready, subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        for client, server in probes:
            ready.register(client, selectors.EVENT_READ)
            ready.register(server, selectors.EVENT_READ)
        while not end:
            for client, _ in probes:
                if client not in sent:
                    sent[client] = time.monotonic()
                    client.send(b"x")
            end = process.poll() is not None and time.monotonic()
            while events := ready.select(PATIENCE if end and sent else 0):
                for key, _ in events:
                    require(key.fileobj.recv(1) == b"x", "a probe was cut")
                    if key.fileobj in sent:
                        longest = max(longest, time.monotonic() - sent.pop(key.fileobj))
                    else:
                        key.fileobj.send(b"x")
            time.sleep(0.001)
    require(process.returncode == 0 and not sent, f"{command} failed")
    return end - start, longest


@contextlib.contextmanager
def open_pairs(daemon: Daemon, count: int, secure: bool) -> Iterator[list[tuple[socket.socket, socket.socket]]]:
    """Runs the daemon with so many clients, each with its server's end, and checks them afterwards."""
    port = free_ports(1)[0]
    with socket.create_server((LOOPBACK, 0)) as upstream, contextlib.ExitStack() as held:
        keys = f"listen: '{LOOPBACK}:{port}', pipeline: [forward: {{to: '{LOOPBACK}:{upstream.getsockname()[1]}'}}]"
        if secure:
            pem = make_certificate(daemon.log.with_name("site.pem"), "rsa-3072")
            keys += ", tls: {cert: site.pem, key: site.pem}"
            context = ssl.create_default_context(cafile=pem)
        daemon.configure(f"listeners: {{main: {{{keys}}}}}")
        held.enter_context(daemon.running())
        pairs = []
        for _ in range(count):
            client = socket.create_connection((LOOPBACK, port))
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client = context.wrap_socket(client, server_hostname=HOST) if secure else client
            pairs.append((held.enter_context(client), held.enter_context(upstream.accept()[0])))
        gc.disable()
        yield pairs
        gc.enable()
        require(daemon.total("culvert_connections") == count, "connections are miscounted")
        for number, (client, server) in enumerate(pairs):
            client.send(b"%d" % number)
            require(server.recv(16) == b"%d" % number, "a connection was lost")


def last_upgrade(daemon: Daemon, count: int, connections: int) -> float:
    """The longest pause in milliseconds, once the log has that many upgrades."""
    deadline = time.monotonic() + PATIENCE
    while len(lines := re.findall(r"moved: (\d+).*longest pause: ([\d.]+) ms", daemon.log.read_text())) < count:
        require(time.monotonic() < deadline, "the upgrade is not in the log")
        time.sleep(0.01)
    require(int(lines[-1][0]) == connections, "some connections did not move")
    return float(lines[-1][1])


def timed_upgrades(daemon: Daemon, pairs: list[tuple[socket.socket, socket.socket]], count: int) -> Figures:
    probes = pairs[::61]  # connections move 64 at a time, so every batch has one
    undisturbed = longest_round_trip(probes, ["sleep", "0.3"])[1]
    runs = [
        (*longest_round_trip(probes, daemon.command_line("upgrade")), last_upgrade(daemon, number + 1, len(pairs)))
        for number in range(count)
    ]
    total, slowest, own = (max(column) for column in zip(*runs, strict=True))
    return {"connections": len(pairs), "upgrades": count, "upgrade_ms": 1000 * total, "longest_pause_ms": own,
            "slowest_round_trip_ms": 1000 * slowest, "slowest_with_no_upgrade_ms": 1000 * undisturbed}


def pause(daemon: Daemon, args: argparse.Namespace) -> Table:
    with open_pairs(daemon, args.connections, secure=False) as pairs:
        figures = timed_upgrades(daemon, pairs, args.rounds)
        daemon.engine()
    return {"pause": {"culvert": figures}}


def tls(daemon: Daemon, args: argparse.Namespace) -> Table:
    with open_pairs(daemon, args.connections, secure=True) as pairs:
        before = statistics.median(round_trip(*pairs[0]) for _ in range(5000))
        figures = timed_upgrades(daemon, pairs, 25)
        after = statistics.median(round_trip(*pairs[0]) for _ in range(5000))
        figures |= {"round_trip_before_us": 1e6 * before, "round_trip_after_us": 1e6 * after}
        status = json.loads(scrape(daemon.metrics_port, "status.json"))
        old = [engine["connections"] for engine in status["old_engines"]]
        require([count for count in old if count] == [len(pairs)], f"old processes have {old} sessions")
    return {"tls": {"culvert": figures}}


def senders(daemon: Daemon, args: argparse.Namespace) -> Table:
    port, count = free_ports(1)[0], 200
    with socket.create_server((LOOPBACK, 0)) as upstream, contextlib.ExitStack() as held:
        forward = f"{{to: '{LOOPBACK}:{upstream.getsockname()[1]}', mode: multiplex, match: none, connections: 1}}"
        listener = f"{{listen: '{LOOPBACK}:{port}', pipeline: [decode: line, forward: {forward}]}}"
        daemon.configure(f"workers: 1\nmemory_limit: 1GiB\nlisteners: {{main: {listener}}}")
        held.enter_context(daemon.running())
        *crowd, probe = (held.enter_context(socket.create_connection((LOOPBACK, port))) for _ in range(count + 1))
        probe.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for client in crowd:
            client.sendall(b"first\n" + b"x" * (1 << 20))
        lines = held.enter_context(held.enter_context(upstream.accept()[0]).makefile("rb"))
        require(all(lines.readline() == b"first\n" for _ in crowd), "a message was lost")
        longest = own = 0.0
        for number in range(args.rounds):
            with subprocess.Popen(daemon.command_line("upgrade"), stdout=subprocess.DEVNULL) as upgrade:
                while upgrade.poll() is None:
                    began = time.monotonic()
                    probe.send(b"probe\n")
                    require(lines.readline() == b"probe\n", "a message was lost")
                    longest = max(longest, time.monotonic() - began)
                    time.sleep(0.001)
            own = max(own, last_upgrade(daemon, number + 1, count + 1))
        for client in crowd:
            client.send(b"\n")
            require(len(lines.readline()) == (1 << 20) + 1, "a held message was damaged")
    return {"senders": {"culvert": {"longest_pause_ms": own, "slowest_message_ms": 1000 * longest}}}
