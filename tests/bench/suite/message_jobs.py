"""The jobs of `messages`: acting on each message, beside the specialist that people use for it today."""
import contextlib
import random
import socket
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from . import Figures, Row, lines
from .client_jobs import output, redis_benchmark, redis_server
from .configs import Listener, Setup, free_listener
from .lines import Lines
from .machine import connect, free_address, port_of
from .pipeline_jobs import HANDLERS
from .processes import Process
from .redis_jobs import redis_setup
from .rig import launched
from .session import Session
from .streams import Sinks
from .tapes import KIB, MIB

LINES, REPEATS, REQUESTS = 20_000, 15, 100_000


class Stream(NamedTuple):
    description: str
    line: Callable[[random.Random, int], str]
    expected: Callable[[Lines], list[Lines]] | None  # for each server; None: each first word keeps to one server
    servers: int
    pipeline: str
    rules: dict[str, str]  # by peer
    notes: str = ""
    key: str | None = None
    extra: int = 0  # bytes that are added to each line
    unit: str = "µs"


class Redis(NamedTuple):
    description: str
    servers: int
    depth: int
    peers: tuple[str, ...]
    notes: str
    unit: str = "µs"


RSYSLOG = ('module(load="imptcp") input(type="imptcp" address="127.0.0.1" port="@PORT@")\n'
           'template(name="raw" type="string" string="%rawmsg%\\n")\n')
TO = 'action(type="omfwd" target="127.0.0.1" port="@{}@" protocol="tcp" template="raw")'.format
SPREAD = "forward: {{to: '127.0.0.1:@{}@', mode: spread}}".format
RSYSLOG_JSON = (f'{RSYSLOG}module(load="mmjsonparse") action(type="mmjsonparse" cookie="" useRawMsg="on")\n'
                f'if $!level == "error" then {{ {TO(0)} stop }}\n{TO(1)}\n')
NJS = """function filter(s) {
  var rest = '';
  s.on('upload', function (data, flags) {
    var lines = (rest + data).split('\\n'), out = '';
    rest = lines.pop();
    for (var i = 0; i < lines.length; i++) {
      var m = lines[i];
      var p = m.split(' '), v = +p[1];
      if (v % 10) out += p[0] + ' ' + v * 8 + ' ' + p[2] + '\\n';
    }
    s.send(out, flags);
  });
}
export default {filter};
"""
STREAMS = {
    "route": Stream(
        "Syslog, routed by facility and severity", lines.syslog, lines.by_priority, 2,
        "decode: syslog, {when: {syslog.severity: debug}, drop: true},"
        f" {{when: {{syslog.facility: [auth, authpriv]}}, {SPREAD(0)}}}, {SPREAD(1)}",
        {"rsyslog": f"{RSYSLOG}*.=debug stop\nauth,authpriv.* {{ {TO(0)} stop }}\n{TO(1)}\n"},
        "About 40% of culvert's time is the kernel's."),
    "json": Stream(
        "JSON events, routed by a member", lines.event, lines.by_level, 2,
        f"decode: line, {{when: {{json.level: error}}, {SPREAD(0)}}}, {SPREAD(1)}", {"rsyslog": RSYSLOG_JSON},
        "rsyslog uses mmjsonparse. Three quarters of the events lack the word that culvert's step looks for, and are"
        " not parsed."),
    "json-parsed": Stream(
        "JSON events, all parsed and routed by a member", lines.event, lines.by_level, 2,
        f"decode: line, {{when: {{json.level: {{not: info}}}}, {SPREAD(0)}}}, {SPREAD(1)}", {"rsyslog": RSYSLOG_JSON}),
    "set": Stream(
        "Syslog, its host set to the sender's address", partial(lines.syslog, share_of_5424=0),
        lines.with_sender_as_host, 1, f"decode: syslog, set: {{syslog.host: '%{{client.ip}}'}}, {SPREAD(0)}",
        {"rsyslog": RSYSLOG.replace("%rawmsg%", "<%pri%>%timestamp% %fromhost-ip% %syslogtag%%msg%") + TO(0)}),
    "count": Stream(
        "Syslog, counted by application", lines.syslog, lines.unchanged, 1,
        f"decode: syslog, count: {{name: apps, by: syslog.app}}, {SPREAD(0)}",
        {"rsyslog": f'{RSYSLOG}dyn_stats(name="apps")\nset $.failed = dyn_inc("apps", $programname);\n{TO(0)}\n'},
        "The messages are checked, but the counts are not."),
    "graphite": Stream(
        "Graphite metrics, hashed by name", lines.metric, None, 3, "decode: line, forward: {to: pool, mode: spread}",
        {"carbon-c-relay": "cluster c fnv1a_ch 127.0.0.1:@0@=a 127.0.0.1:@1@=b 127.0.0.1:@2@=c;\n"
                           "listen type linemode 127.0.0.1:@PORT@ proto tcp;\nmatch * send to c;\n"},
        "carbon-c-relay's cost varies by a factor of two between runs.", key=r"{regex: '^(\S+)'}"),
    "script": Stream(
        "Metrics, filtered and rescaled by a script", lines.metric, lines.rescaled, 1,
        "decode: line, script: handler.lua, forward: {to: pool}", {"nginx-js": NJS}),
}


def enlarged(job: Stream) -> Stream:
    size = 1 if job.line is lines.metric else 16  # a metric is little more than its name
    # rsyslog would cut a message at 8 KiB.
    rules = {peer: 'global(maxMessageSize="32k")\n' * (peer == "rsyslog") + text for peer, text in job.rules.items()}
    return job._replace(description=f"{job.description}, {size} KiB each", rules=rules, notes="", extra=size * KIB)


JOBS: dict[str, Stream | Redis] = {
    **STREAMS,
    **{f"{name}-large": enlarged(job) for name, job in STREAMS.items()},
    "redis": Redis("Redis, 256 clients pooled", 1, 1, ("twemproxy", "nginx"),
                   "redis-benchmark sends INCR, one at a time on each connection. The kernel is the limit: it has over"
                   " 80% of culvert's time, and a bare program that only read each request and wrote a fixed reply was"
                   " 2.1x ahead of twemproxy."),
    "redis-shards": Redis("Redis, pipelined over three shards", 3, 16, ("twemproxy",), "The same, 16 at a time."),
}


def is_right(got: list[Lines], sent: Lines, wanted: list[Lines] | None) -> bool:
    if wanted:
        return [sorted(share) for share in got] == [sorted(share * REPEATS) for share in wanted]
    names = [{line.split()[0] for line in share} for share in got]
    is_divided = all(names) and sum(map(len, names)) == len(set().union(*names))
    return is_divided and sorted(sum(got, [])) == sorted(sent * REPEATS)


def send_stream(proxy: Process, listener: Listener, sinks: Sinks, sent: Lines, wanted: list[Lines] | None) -> Figures:
    block, count = b"\n".join(sent) + b"\n", len(sent) * REPEATS
    owed = REPEATS * sum(len(line) + 1 for share in wanted or [sent] for line in share)
    received: list[dict[socket.socket, bytearray]] = [{} for _ in listener.servers]
    with connect(listener.address) as client:
        before, start = proxy.clocks(), time.monotonic()
        threading.Thread(target=lambda: [client.sendall(block) for _ in range(REPEATS)], daemon=True).start()
        for server, connection, piece in sinks.pieces(10):
            received[server].setdefault(connection, bytearray()).extend(piece)
            if (owed := owed - len(piece)) <= 0:
                break
        figures = proxy.per_message(before, count) | {"per_second": count / (time.monotonic() - start)}
    got = [[line for data in server.values() for line in bytes(data).splitlines()] for server in received]
    if not is_right(got, sent, wanted):
        proxy.fail(f"sent wrong lines: {[len(share) for share in got]}")
    return figures


def measure_stream(session: Session, job: Stream, sent: Lines, wanted: list[Lines] | None, name: str) -> Figures:
    listener = free_listener(job.servers, job.pipeline)
    setup = Setup([listener], connections=3900, balance="hash" if job.key else "round_robin", key=job.key,
                  script=f"function on_message(message) {HANDLERS['rescale']} end", rules=job.rules)
    with Sinks(listener.servers) as sinks, launched(session, name, setup) as proxy:
        return send_stream(proxy, listener, sinks, sent, wanted)


def measure_redis(session: Session, job: Redis, name: str) -> Figures:
    count, keys = REQUESTS * min(job.depth, 4), 1000
    totals = ("local n = 0 for _, k in ipairs(redis.call('keys', '*')) do n = n + redis.call('get', k) end"
              " return {n, redis.call('dbsize')}")
    with contextlib.ExitStack() as held:
        servers, front = [held.enter_context(redis_server(session)) for _ in range(job.servers)], free_address()
        proxy = held.enter_context(launched(session, name, redis_setup(front, servers)))
        before, start = proxy.clocks(), time.monotonic()
        redis_benchmark(count, ("-c", 256, "-P", job.depth, "-r", keys, "incr", "key:__rand_int__"), port_of(front))
        figures = proxy.per_message(before, count) | {"per_second": count / (time.monotonic() - start)}
        sums = [output("redis-cli", "-p", port_of(server), "eval", totals, 0).split() for server in servers]
        if sum(int(total) for total, _ in sums) < count or sum(int(size) for _, size in sums) != keys:
            proxy.fail(f"left wrong counts in the servers: {sums}")
        return figures


def compare(session: Session, name: str, seed: int) -> Row:
    job, rng = JOBS[name], random.Random(seed)
    if isinstance(job, Redis):
        return session.compare(job.peers, partial(measure_redis, session, job))
    sent = [job.line(rng, job.extra).encode() for _ in range(4 * MIB // job.extra if job.extra else LINES)]
    return session.compare(job.rules, partial(measure_stream, session, job, sent, job.expected and job.expected(sent)))
