"""What an upstream's `link` and a running `culvert tap` add to the cost of a message."""
import contextlib
import dataclasses
from functools import partial

from . import Row, tapes
from .configs import Setup
from .pipeline_jobs import framed
from .processes import started
from .rig import Work, depth_for, rigged
from .session import Jobs, Session

SIZES = {"128 B": 128, "16 KiB": 16 * tapes.KIB}
LINKS = {  # the servers echo, so each of these answers itself
    "culvert": "",
    "culvert-link": "link: {open: [{send: LOGIN, expect: LOGIN}], heartbeat: {every: 1s, send: PING, expect: PING},"
                    " unsolicited: [{when: {message: {prefix: TICK}}, drop: true}]}",
    "culvert-renewing": "link: {open: [{send: LOGIN, expect: LOGIN}], max_requests: 1000}",
}
TAPS = {"culvert-tap": [], "culvert-payload": ["--payload"], "culvert-raw": ["--raw"]}


def lines_of(size: int, mode: str) -> Work:
    return framed("line", mode, tape=tapes.of_size(size, "line"), depth=depth_for(size))


def with_links(session: Session, work: Work) -> Row:
    with contextlib.ExitStack() as held:
        works = {name: dataclasses.replace(work, setup=Setup([], upstream=link)) for name, link in LINKS.items()}
        rigs = {name: held.enter_context(rigged(session, "culvert", each)) for name, each in works.items()}
        return session.in_turn({name: partial(rig.cost, session.seconds) for name, rig in rigs.items()})


def links(session: Session) -> Jobs:
    for label, size in SIZES.items():
        yield label, partial(with_links, session, lines_of(size, "multiplex"))


def with_taps(session: Session, work: Work) -> Row:
    with contextlib.ExitStack() as held:
        rigs, taps = {name: held.enter_context(rigged(session, "culvert", work)) for name in ["culvert", *TAPS]}, []
        for name, options in TAPS.items():
            argv = [session.culvert, "tap", "front0", "--socket", str(rigs[name].proxy.log.with_name("admin.sock"))]
            taps.append(tap := held.enter_context(started([*argv, *options], session.folder())))
            tap.wait_until(lambda tap=tap: b"# tapping" in tap.log.read_bytes(), "begin")
        # A tap takes its share every 100 ms, so a measurement must span several of those.
        row = session.in_turn({name: partial(rig.cost, 4 * session.seconds) for name, rig in rigs.items()})
        for tap in taps:
            tap.wait_until(lambda tap=tap: tap.log.stat().st_size > tapes.KIB, "show messages")
            tap.log.unlink()
        return row


def tapping(session: Session) -> Jobs:
    for label, size in SIZES.items():
        yield label, partial(with_taps, session, lines_of(size, "connection"))
