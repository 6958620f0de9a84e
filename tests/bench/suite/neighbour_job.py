"""How long a quiet client waits while others keep its worker busy."""
import argparse
import contextlib
import functools
import multiprocessing
import random
import socket
import ssl
import time
from collections.abc import Callable

from . import Table
from .daemon import LOOPBACK, PATIENCE, Daemon, require, round_trip
from .machine import connect, free_ports
from .session import HOST, make_certificate
from .tapes import MIB, first_flight


def send_all(port: int, data: bytes, clients: int) -> None:
    """Sends `data` from so many clients at once, and waits until culvert has dealt with it."""
    with contextlib.ExitStack() as held:
        crowd = [held.enter_context(socket.create_connection((LOOPBACK, port), 6 * PATIENCE)) for _ in range(clients)]
        for client in crowd:
            with contextlib.suppress(ConnectionError):
                client.sendall(data)
                client.shutdown(socket.SHUT_WR)
        for client in crowd:
            with contextlib.suppress(ConnectionError):
                client.recv(1)


def slowest_trip_during(load: Callable[[], object], client: socket.socket, server: socket.socket) -> float:
    """The load has a process of its own, so that it cannot keep this one waiting for Python's lock."""
    process = multiprocessing.get_context("fork").Process(target=load)
    process.start()
    longest = 0.0
    while process.is_alive():
        longest = max(longest, round_trip(client, server))
        time.sleep(0.001)
    require(process.exitcode == 0, "the load failed")
    return longest


def neighbour(daemon: Daemon, args: argparse.Namespace) -> Table:
    work, table = daemon.log.parent, {}
    make_certificate(work / "site.pem", "rsa-3072")
    (work / "slow.lua").write_text("function on_message() for _ = 1, 2e5 do end end")
    mask = r"decode: line, replace: {regex: '[\w.]+@[\w.]+|\d{4}', with: '***'}"
    digits = "decode: line" + r", replace: {regex: '\d', with: '0'}" * 8
    coin_tosses = random.Random(args.seed).randbytes(15 * MIB).translate(b"ab" * 128)
    loads = {  # the steps, what each client sends, and how many do
        "quadratic `replace`, 256 KiB": (mask, b"1" * (MIB // 4) + b"\n", 1),
        "quadratic `replace`, 60 KiB from each of 100 clients": (mask, b"1" * 60_000 + b"\n", 100),
        "quadratic `replace`, 1,000 lines of 4 KiB": (mask, (b"1" * 4096 + b"\n") * 1000, 1),
        "ordinary `replace`, 8 MiB": (mask, (b"a@b.test 1234 " + b"some words " * 10) * (MIB // 16) + b"\n", 1),
        "eight `replace` steps, 15 MiB of digits": (digits, b"1" * 15 * MIB + b"\n", 1),
        "eight `replace` steps, a million tiny lines": (digits, b"1\n" * 1_000_000, 1),
        "a search by NFA, 15 MiB": ("decode: line, drop: '[ab]*a[ab]{20}c'", coin_tosses + b"\n", 1),
        "a JSON field, 15 MiB": (
            "decode: json, {when: {json.z: 1}, drop: true}",
            b'{"a":[' + b"1," * (15 * MIB // 2) + b'1],"z":1}',
            1,
        ),
        "2,000 slow script calls": ("decode: line, script: slow.lua", b"x\n" * 2000, 1),
        "1,000 RSA-3072 handshakes": ("", first_flight(ssl.create_default_context(), HOST), 1000),
    }
    for name, (steps, data, clients) in loads.items():
        quiet, busy = free_ports(2)
        secure = "tls: {cert: site.pem, key: site.pem}, pipeline: [echo]"
        body = f"pipeline: [{steps}, drop: '^', echo]" if steps else secure
        with socket.create_server((LOOPBACK, 0)) as upstream:
            forward = f"forward: {{to: '{LOOPBACK}:{upstream.getsockname()[1]}'}}"
            daemon.configure(
                f"workers: 1\nlisteners:\n  busy: {{listen: '{LOOPBACK}:{busy}', {body}}}\n"
                f"  quiet: {{listen: '{LOOPBACK}:{quiet}', pipeline: [{mask}, {forward}]}}\n"
            )
            with daemon.running(), connect(f"{LOOPBACK}:{quiet}") as client, upstream.accept()[0] as server:
                began = time.monotonic()
                slowest = slowest_trip_during(functools.partial(send_all, busy, data, clients), client, server)
                took = time.monotonic() - began
        refused = daemon.log.read_text().count("reason=bad_frame")
        table[f"neighbour: {name}"] = {
            "culvert": {"slowest_round_trip_ms": 1000 * slowest, "load_s": took, "refused": refused}}
    return table
