"""Jobs that relay bytes, which HAProxy and nginx can do too."""
import os
from functools import partial

from . import Figures, Row, tapes
from .configs import Setup, route_host
from .pipeline_jobs import framed
from .rig import BULK_RELAYS, CHURN, RELAYS, Rig, Work, all_rigged, compare
from .session import Jobs, Session
from .tapes import KIB, MIB


def sizes(session: Session) -> Jobs:
    for label, size in tapes.SIZES.items():
        work = Work(tapes.of_size(size), 64 if size < MIB else 4, peers=BULK_RELAYS if size > KIB else RELAYS)
        yield label, partial(compare, session, work)
    yield "mixed", partial(compare, session, Work(tapes.mixed(), 8, habits=("laps=1",), peers=BULK_RELAYS))


def connections(session: Session) -> Jobs:
    for count in (1, 10, 100, 1000, 9000):
        yield f"{count:,}", partial(compare, session, Work(tapes.of_size(128), count))


def slow(session: Session) -> Jobs:
    for label, count, sip in (("8 readers at 32 MB/s", 8, 32 * KIB), ("32 readers at 8 MB/s", 32, 8 * KIB)):
        # Half a second's reading is in flight, more than the kernel will hold for the proxy.
        work = Work(tapes.of_size(16 * KIB), count, sip // 32, (f"sip={sip}",), peers=BULK_RELAYS)
        yield label, partial(compare, session, work, 0.2, most_rounds=2)


def workers(session: Session) -> Jobs:
    for count, label in ((1, "one worker"), (2, "two workers")):
        setup = Setup([], workers=count)
        yield f"128 B, {label}", partial(compare, session, Work(tapes.of_size(128), 256, setup=setup))
        yield f"bulk, {label}", partial(compare, session, Work(tapes.of_size(32 * KIB), 4, 64, setup=setup))
        yield f"churn, {label}", partial(compare, session, Work(tapes.of_size(128), 32, habits=CHURN, setup=setup))


def transports(session: Session) -> Jobs:
    for transport, label in (("unix", "Unix sockets"), ("tls", "TLS on both sides")):
        peers = BULK_RELAYS if transport == "unix" else (*RELAYS, "nginx-tuned")
        work = partial(Work, transport=transport)
        yield f"128 B, {label}", partial(compare, session, work(tapes.of_size(128), 64))
        yield f"16 KiB, {label}", partial(compare, session, work(tapes.of_size(16 * KIB), 64))
        yield f"bulk, {label}", partial(compare, session, work(tapes.of_size(32 * KIB), 4, 64, peers=peers))
    yield "churn, Unix sockets", partial(compare, session, Work(tapes.of_size(128), 32, habits=CHURN, transport="unix"))


def servers(session: Session) -> Jobs:
    for balance in ("round_robin", "least", "hash"):
        for count in (3, 300):
            work = Work(tapes.of_size(128), 32, habits=CHURN, servers=count, setup=Setup([], balance=balance))
            yield f"churn, `{balance}`, {count} servers", partial(compare, session, work, 0.6)
    for mode in ("spread", "multiplex"):
        for count in (3, 300):
            # The early rounds open thousands of connections.
            yield f"`{mode}`, {count} servers", partial(compare, session, framed("line", mode, servers=count), 5)
    for count in (10, 10_000):
        work = Work(tapes.client_hello(route_host(count - 1)), 32, habits=CHURN, routes=count)
        yield f"churn, the last of {count:,} SNI routes", partial(compare, session, work, 0.6)


def quiet_trips(rig: Rig, seconds: float) -> Figures:
    busy, quiet = rig.loads
    # The two loads share a core, and it is the proxy's delay that is wanted.
    os.sched_setscheduler(busy.child.pid, os.SCHED_IDLE, os.sched_param(0))
    busy.begin(seconds)
    trips, flood = quiet.run(seconds), busy.finish()
    return {"cost": trips["p99_us"], "p50_us": trips["p50_us"], "per_second": flood["messages"] / flood["seconds"]}


def beside(session: Session, busy: Work) -> Row:
    quiet = Work(tapes.of_size(128), 1, habits=("rest=500", "timed=1"), transport=busy.transport)
    with all_rigged(session, busy, quiet) as rigs:
        return session.in_turn({name: partial(quiet_trips, rig, 3 * session.seconds) for name, rig in rigs.items()})


def latency(session: Session) -> Jobs:
    yield "one bulk stream", partial(beside, session, Work(tapes.of_size(32 * KIB), 1, 256, peers=BULK_RELAYS))
    yield "one bulk stream in TLS", partial(
        beside, session, Work(tapes.of_size(32 * KIB), 1, 256, transport="tls"))
    yield "one stream of lines", partial(beside, session, framed("line", connections=1, depth=65536))
    yield "one stream of lines through `replace`", partial(
        beside, session, framed("line", stage="replace", connections=1, depth=65536))
