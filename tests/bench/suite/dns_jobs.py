"""DNS over TCP, beside dnsdist. Neither caches. The resolver returns each query as a response with no records."""
import struct
from functools import cache, partial

from .rig import Work, compare
from .session import Jobs, Session
from .tapes import FRAMINGS, Tape


@cache
def queries(padding: int) -> Tape:
    """Padding goes into an EDNS option."""
    option = struct.pack(">B2HI3H", 0, 41, 4096, 0, 4 + padding, 12, padding) + bytes(padding) if padding else b""

    def message(number: int, flags: int) -> bytes:
        header = struct.pack(">6H", number, flags, 1, 0, 0, bool(padding))
        name = b"".join(bytes([len(label)]) + label for label in (b"host%d" % number, b"example", b"test", b""))
        return FRAMINGS["dns"].frame(header + name + struct.pack(">2H", 1, 1) + option)
    return Tape(tuple((message(number, 0x0100), message(number, 0x8100)) for number in range(4096)))


def dns(session: Session) -> Jobs:
    for connections, depth, padding in ((1, 1, 0), (256, 1, 0), (16, 32, 0), (16, 32, 4000)):
        work = Work(queries(padding), connections, depth, ("dns=1",),
                    "decode: dns, forward: {to: pool, mode: multiplex}", peers=("dnsdist",))
        yield f"{connections} by {depth}" + ", padded to 4 kB" * bool(padding), partial(compare, session, work)
