"""Jobs that work on messages, which of the peers only Netty can do."""
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from . import tapes
from .configs import Setup
from .rig import Transport, Work, compare
from .session import Jobs, Session
from .tapes import FRAMINGS, KIB, MIB, Tape

MODES = {"connection": "connection", "spread": "spread, match: any", "multiplex": "multiplex, match: order"}


class Stage(NamedTuple):
    setting: str
    tape: Callable[[], Tape] = partial(tapes.of_size, 128, "line")
    netty: tuple[str, ...] = ()


STAGES = {
    "drop": Stage("drop: 'DEBUG|TRACE'", tapes.filtered, ("drop", "DEBUG|TRACE")),
    "keep": Stage("keep: '(?i)warn|error'", tapes.filtered, ("keep", "(?i)warn|error")),
    "replace": Stage(r"replace: {regex: '(password=)\S+', with: '\1***'}", tapes.masked,
                     ("replace", r"(password=)\S+", "$1***")),
    "rate_limit": Stage("rate_limit: {messages: 1000000000}"),  # never reached: the cost is that of counting
    "mirror": Stage("mirror: {to: pool}"),
}

HANDLERS = {  # NettyPipeline has each under the same name
    "pass": "return",
    "rescale": """local name, value, time = message.bytes:match("^(%S+) (%d+) (%d+)$")
                  value = math.tointeger(value)
                  if value % 10 == 0 then return message:drop() end
                  message.bytes = name .. " " .. value * 8 .. " " .. time""",
    "checksum": 'message.bytes = message.bytes .. string.pack(">I4", culvert.crc32(message.bytes))',
}


def framed(framing: str, mode: str = "connection", *, stage: str | None = None, tape: Tape | None = None,
           connections: int = 16, depth: int = 256, servers: int = 3, transport: Transport = "plain") -> Work:
    """Decodes and encodes in both directions. Stages work on lines."""
    setting = FRAMINGS[framing].setting
    forward = "multiplex, match: id" if (framing, mode) == ("dns", "multiplex") else MODES[mode]
    steps = [f"decode: {setting}", *([STAGES[stage].setting] if stage else []),
             f"forward: {{to: pool, mode: {forward}}}", f"encode: {setting}"]
    tape = tape or (STAGES[stage].tape() if stage else tapes.of_size(128, framing))
    return Work(tape.uniform() if mode == "spread" else tape, connections, depth, pipeline=", ".join(steps),
                transport=transport, servers=servers, peers=())


def matrix(transport: Transport, session: Session) -> Jobs:
    for name in [*FRAMINGS, *STAGES]:
        for mode in MODES:
            framing, stage = ("line", name) if name in STAGES else (name, None)
            work = framed(framing, mode, stage=stage, transport=transport)
            yield f"`{name}`/{mode}", partial(compare, session, work, 0.3)


def frame_sizes(session: Session) -> Jobs:
    for framing in ("length_field", "line", "json"):
        for label, size in [*tapes.SIZES.items(), ("mixed", 0)]:
            tape = tapes.of_size(size, framing) if size else tapes.mixed(framing)
            shape = {"connections": 4, "depth": max(1, min(1024, 256 * KIB // (size or 4 * KIB)))}
            # Replies of different sizes cannot be checked once `spread` has merged them.
            for mode in MODES if size else ("connection", "multiplex"):
                work = dataclasses.replace(framed(framing, mode, tape=tape, **shape), habits=("laps=1",) * (not size))
                yield f"`{framing}`, {label}/{mode}", partial(compare, session, work, 0.3)


def with_netty(work: Work, *arguments: str) -> Work:
    return dataclasses.replace(work, servers=1, peers=("netty",), setup=Setup([], netty=arguments))


def netty_framings(session: Session) -> Jobs:
    for name in ("length_field", "varint", "line", "delimiter", "fixed_length", "json"):
        yield f"`{name}`", partial(compare, session, with_netty(framed(name), name))


def netty_stages(session: Session) -> Jobs:
    for name, stage in STAGES.items():
        if stage.netty:
            yield f"`{name}`", partial(compare, session, with_netty(framed("line", stage=name), "line", *stage.netty))
    for label, size, depth in (("16 KiB", 16 * KIB, 16), ("4 MiB", 4 * MIB, 1)):
        work = framed("length_field", tape=tapes.of_size(size, "length_field"), connections=4, depth=depth)
        yield f"`length_field`, {label}", partial(compare, session, with_netty(work, "length_field"))


def netty_handlers(session: Session) -> Jobs:
    jobs = [("A handler that only returns, 128 B", "pass", "line", tapes.of_size(128, "line"), 256),
            ("The handler of `script`", "rescale", "line", tapes.rescaled(), 64),
            *((f"Appending a CRC-32, {label}", "checksum", "length_field", tapes.checksummed(size), depth)
              for label, size, depth in (("128 B", 128, 256), ("16 KiB", 16 * KIB, 16), ("1 MiB", MIB, 1)))]
    for label, name, framing, tape, depth in jobs:
        work = framed(framing, tape=tape, depth=depth)
        setup = Setup([], netty=(framing, name), script=f"function on_message(message) {HANDLERS[name]} end")
        yield label, partial(compare, session, dataclasses.replace(
            work, pipeline=work.pipeline.replace("forward:", "script: handler.lua, forward:"), servers=1,
            peers=("netty",), setup=setup))
