"""DNS over TCP, beside dnsdist. Neither caches. The resolver returns each query as a response with no records."""
import struct
from functools import cache, partial

from .rig import Work, compare
from .session import Jobs, Session
from .tapes import FRAMINGS, Tape


@cache
def queries() -> Tape:
    def message(number: int, flags: int) -> bytes:
        name = b"".join(bytes([len(label)]) + label for label in (b"host%d" % number, b"example", b"test", b""))
        return FRAMINGS["dns"].frame(struct.pack(">6H", number, flags, 1, 0, 0, 0) + name + struct.pack(">2H", 1, 1))
    return Tape(tuple((message(number, 0x0100), message(number, 0x8100)) for number in range(4096)))


def dns(session: Session) -> Jobs:
    for connections, depth in ((1, 1), (256, 1), (16, 32)):
        work = Work(queries(), connections, depth, ("dns=1",), "decode: dns, forward: {to: pool, mode: multiplex}",
                    peers=("dnsdist",))
        yield f"{connections} by {depth}", partial(compare, session, work)
