"""The bytes that clients send and expect back. They are framed here, not by the code under test."""
import contextlib
import dataclasses
import functools
import random
import ssl
import struct
import zlib
from collections.abc import Callable
from typing import NamedTuple

KIB, MIB = 1 << 10, 1 << 20
SIZES = {"1 B": 1, "1 KiB": KIB, "16 KiB": 16 * KIB, "4 MiB": 4 * MIB}


@dataclasses.dataclass(frozen=True)
class Tape:
    exchanges: tuple[tuple[bytes, bytes], ...]
    messages: int = 1  # sent in each exchange

    def to_bytes(self) -> bytes:
        return b"".join(struct.pack("II", len(sent), len(back)) + sent + back for sent, back in self.exchanges)

    def uniform(self) -> "Tape":
        """For replies that may come in any order."""
        return Tape(self.exchanges[:1] * len(self.exchanges), self.messages)


@functools.cache
def prose() -> bytes:
    words = "user session request from port accepted closed timeout GET /api/v1/orders 200 404 10.2.3.4 took=12ms INFO"
    return " ".join(random.Random(1).choices(words.split(), k=20_000)).encode() * 40


def text(size: int, number: int) -> bytes:
    start = number * 131 % 100_000
    return prose()[start:start + size]


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def json_object(message: bytes) -> bytes:
    """About as long as the message, with a field for each 32 bytes."""
    fields = (b'"key":"%s"' % message[start:start + 23] for start in range(0, len(message), 32))
    return b"{%s}\n" % b",".join(fields)


class Framing(NamedTuple):
    setting: str
    frame: Callable[[bytes], bytes]


FRAMINGS = {
    "length_field": Framing("{length_field: {length_bytes: 4}}", lambda m: len(m).to_bytes(4, "big") + m),
    "varint": Framing("varint", lambda m: varint(len(m)) + m),
    "line": Framing("line", lambda m: m + b"\n"),
    "delimiter": Framing("{delimiter: {end: '||'}}", lambda m: m + b"||"),
    "fixed_length": Framing("{fixed_length: {length: 128}}", bytes),
    "json": Framing("json", json_object),
    "syslog": Framing("syslog", lambda m: b"%d <%s" % (len(m), m[1:])),
    "syslog_lf": Framing("syslog_lf", lambda m: b"<%s\n" % m[1:]),
    "mllp": Framing("mllp", lambda m: b"\x0b%s\x1c\r" % m),
    "dns": Framing("dns", lambda m: len(m).to_bytes(2, "big") + m),
}


def echoed(sizes: list[int], framing: str | None = None) -> Tape:
    frame = FRAMINGS[framing].frame if framing else bytes
    frames = (frame(text(size, number)) for number, size in enumerate(sizes))
    return Tape(tuple((each, each) for each in frames))


@functools.cache
def of_size(size: int, framing: str | None = None) -> Tape:
    return echoed([size] * max(2, min(4096, MIB // size)), framing)


@functools.cache
def mixed(framing: str | None = None) -> Tape:
    sizes = [1] * 200 + [128] * 500 + [KIB] * 250 + [16 * KIB] * 45 + [256 * KIB] * 4 + [4 * MIB]
    random.Random(1).shuffle(sizes)
    return echoed(sizes, framing)


def lines_with(word: bytes) -> list[bytes]:
    return [(text(60, number) + b" %s " % word + text(128, number + 1))[:128] + b"\n" for number in range(4096)]


@functools.cache
def filtered() -> Tape:
    """Every other line has DEBUG and is not to come back; the rest have WARN."""
    pairs = zip(lines_with(b"DEBUG"), lines_with(b"WARN"), strict=True)
    return Tape(tuple((dropped + kept, kept) for dropped, kept in pairs), messages=2)


@functools.cache
def masked() -> Tape:
    """Every line has a password, which is to come back masked."""
    return Tape(tuple((line, line.replace(b"hunter2", b"***")) for line in lines_with(b"password=hunter2")))


@functools.cache
def rescaled() -> Tape:
    """Graphite metrics, which are to come back with eight times their value, but for one in ten."""
    rng = random.Random(1)

    def exchange() -> tuple[bytes, bytes]:
        values = [10 * rng.randrange(10**4) + digit for digit in range(10)]
        line = b"servers.host%d.requests.count %%d 1798876800\n" % rng.randrange(500)
        return b"".join(line % value for value in values), b"".join(line % (8 * value) for value in values[1:])
    return Tape(tuple(exchange() for _ in range(1024)), messages=10)


@functools.cache
def checksummed(size: int) -> Tape:
    """Each message is to come back with its CRC-32 after it."""
    frame = FRAMINGS["length_field"].frame
    messages = (text(size, number) for number in range(max(2, min(4096, MIB // size))))
    return Tape(tuple((frame(each), frame(each + zlib.crc32(each).to_bytes(4, "big"))) for each in messages))


def first_flight(context: ssl.SSLContext, host: str) -> bytes:
    written = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), written, server_hostname=host).do_handshake()
    return written.read()


def client_hello(host: str) -> Tape:
    hello = first_flight(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), host)
    return Tape(((hello, hello),))
