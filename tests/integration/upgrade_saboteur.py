#!/usr/bin/env python3
"""Stands at the daemon's path in an upgrade, and makes the new engine fail at a chosen message.

    upgrade_saboteur.py kill|hang|garble MESSAGE COUNT BINARY ARGUMENT...

It becomes BINARY, and leaves a child that relays the hand-over channel. The fault strikes just before the COUNT-th
message of that name is passed on. The frames are those of docs/handover-format.md.
"""

import os
import select
import signal
import socket
import struct
import sys

HEADER = struct.Struct(">4sIIIQ")
DESCRIPTORS_PER_SEND = 253


def read_exactly(source: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (piece := source.recv(size - len(data))):
            raise EOFError
        data += piece
    return data


def read_frame(source: socket.socket) -> tuple[bytes, list[list[int]]]:
    header = read_exactly(source, HEADER.size)
    _, _, descriptors, document, attachment = HEADER.unpack(header)
    frame = header + read_exactly(source, document + attachment)
    batches = range(0, descriptors, DESCRIPTORS_PER_SEND)
    return frame, [socket.recv_fds(source, 1, DESCRIPTORS_PER_SEND)[1] for _ in batches]


def name_of(frame: bytes) -> str:
    """The document is a CBOR map whose one key is a short text."""
    start = HEADER.size + 2
    return frame[start : start + frame[start - 1] - 0x60].decode()


def relay(old: socket.socket, new: socket.socket, fault: str, message: str, count: int) -> None:
    engine = os.getppid()
    peers = {old: new, new: old}
    while new in peers:
        source = select.select(list(peers), [], [])[0][0]
        try:
            frame, batches = read_frame(source)
        except (EOFError, ConnectionError):
            peers.pop(source).shutdown(socket.SHUT_WR)
            continue
        count -= name_of(frame) == message
        if name_of(frame) == message and count == 0:
            if fault == "kill":
                return os.kill(engine, signal.SIGKILL)
            if fault == "hang":
                os.kill(engine, signal.SIGSTOP)
                continue
            if fault == "garble":
                frame = frame.replace(b"worker_count", b"worker_cOunt")
        peers[source].sendall(frame)
        for batch in batches:
            socket.send_fds(peers[source], [b"D"], batch)
            for descriptor in batch:
                os.close(descriptor)


def main() -> None:
    fault, message, count, *command = sys.argv[1:]
    link, leases, channel = map(int, os.environ["CULVERT_ENGINE"].split())
    old = socket.socket(fileno=channel)
    near, far = socket.socketpair()
    if os.fork() == 0:
        far.close()
        old.setblocking(True)
        return relay(old, near, fault, message, int(count))
    old.close()
    far.set_inheritable(True)
    os.environ["CULVERT_ENGINE"] = f"{link} {leases} {far.fileno()}"
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
