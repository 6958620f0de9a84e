"""The jobs of `versus`: relaying, beside HAProxy, nginx and Netty."""
from functools import partial
from typing import NamedTuple

from . import Figures, Row
from .configs import RELAY, Listener, Setup, free_listener
from .message_jobs import RSYSLOG, TO
from .processes import Process
from .rig import BULK_RELAYS, Work, launched, steady_cost
from .session import Session
from .streams import Sinks, idle_memory, log_stream


class Job(NamedTuple):
    description: str
    connections: int
    size: int
    depth: int = 1
    pipeline: str = RELAY
    peers: tuple[str, ...] = (*BULK_RELAYS, "netty")  # those that can do the job, or the nearest thing to it
    servers: int = 1
    unit: str = "µs"
    notes: str = ""


PREFIX, WIDER = "{length_field: {length_bytes: 2}}", "{length_field: {length_bytes: 4}}"
JOBS = {
    "latency": Job("Round trips on one connection", 1, 128),
    "rpc": Job("Round trips on 256 connections", 256, 128),
    "bulk": Job("Bulk, 32 KiB each way", 4, 32768, 64),
    "churn": Job("A new connection", 32, 128, notes="It carries one round trip."),
    "idle": Job("Memory of an idle connection", 3000, 4096, unit="B",
                notes="It has carried 4 KiB each way. The cost is resident memory, without the kernel's sockets."),
    "frames": Job("64 B frames, their length translated", 16, 64, 512,
                  f"decode: {PREFIX}, {RELAY}, encode: {WIDER}", ("netty",)),
    "multiplex": Job("Round trips, multiplexed", 256, 128, 1,
                     f"decode: {PREFIX}, forward: {{to: pool, mode: multiplex, match: order}}",
                     notes="The peers cannot multiplex, so they relay the same round trips one to one."),
    "syslog": Job("Syslog, spread over three servers", 1, 128, 0,
                  "decode: syslog, forward: {to: pool, mode: spread}, encode: syslog_lf", ("haproxy", "rsyslog"), 3,
                  notes="A million messages go one way, and `lost` counts those that did not arrive. rsyslog picks each"
                  " message's server at random, since it has no round robin."),
}
RSYSLOG_SPREAD = (f"{RSYSLOG}set $.turn = random(3);\n"
                  f"if $.turn == 0 then {TO(0)} else if $.turn == 1 then {TO(1)} else {TO(2)}\n")


def setup_for(job: str) -> Setup:
    return Setup([free_listener(JOBS[job].servers, JOBS[job].pipeline)], connections=3900,
                 netty=("framed" if job == "frames" else "raw",), spreads_logs=job == "syslog",
                 rules={"rsyslog": RSYSLOG_SPREAD})


def round_trips(session: Session, proxy: Process, listener: Listener, job: str, seconds: float) -> Figures:
    shape = JOBS[job]
    habits = ("reads=once", f"churn={job == 'churn':d}", f"timed={shape.depth == 1:d}")
    work = Work(f"letters:{shape.size}", shape.connections, shape.depth, habits)
    return steady_cost(session, proxy, work, listener, 0.3, seconds)


def measure(session: Session, job: str, name: str) -> Figures:
    shape, setup = JOBS[job], setup_for(job)
    listener = setup.listeners[0]
    with Sinks(listener.servers if job == "syslog" else []) as sinks, launched(session, name, setup) as proxy:
        if job == "syslog":
            return log_stream(proxy, listener.address, sinks, shape.size)
        if job == "idle":
            return idle_memory(proxy, listener, shape.connections, shape.size, warm=200)
        if name == "netty":
            round_trips(session, proxy, listener, job, 5)  # lets the JIT settle
        return round_trips(session, proxy, listener, job, session.seconds)


def compare(session: Session, job: str) -> Row:
    return session.compare(JOBS[job].peers, partial(measure, session, job))
