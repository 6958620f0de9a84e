"""The groups of jobs in `wide`."""
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from . import client_jobs, command_jobs, delivery_jobs, dns_jobs, floor_jobs, link_jobs, pipeline_jobs, protocol_jobs
from . import redis_jobs, relay_jobs
from .session import Jobs, Session


class Group(NamedTuple):
    jobs: Callable[[Session], Jobs]
    description: str
    notes: str = ""
    unit: str = "µs"


LIFECYCLE = ("`check` is CPU time. A start or a reload is time on the clock, until a listener that it adds has relayed"
             " a byte.")
GROUPS = {
    "sizes": Group(relay_jobs.sizes, "A relayed round trip, by its size"),
    "connections": Group(relay_jobs.connections, "A round trip of 128 B, by the number of connections"),
    "slow": Group(relay_jobs.slow, "16 KiB each way, to clients that read slowly"),
    "workers": Group(relay_jobs.workers, "A message or a new connection, by the number of workers",
                     "A second worker shares the load's core."),
    "transports": Group(relay_jobs.transports, "A message or a new connection, over Unix sockets or TLS"),
    "servers": Group(relay_jobs.servers, "A message or a new connection, by the number of servers or routes"),
    "latency": Group(relay_jobs.latency, "The p99 round trip of a quiet connection, beside a busy one",
                     "It is time on the clock, for 128 B on the same worker as a stream that saturates it."),
    "plain": Group(partial(pipeline_jobs.matrix, "plain"), "128 B each way over TCP, by framing or stage and mode",
                   "Each message is decoded and encoded in both directions, on 16 connections with 256 in flight each."
                   " Stages work on lines. `replace` rewrites with a group, and `keep` ignores case."),
    "tls": Group(partial(pipeline_jobs.matrix, "tls"), "128 B each way over TLS, by framing or stage and mode"),
    "unix": Group(partial(pipeline_jobs.matrix, "unix"),
                  "128 B each way over Unix sockets, by framing or stage and mode"),
    "frame-sizes": Group(pipeline_jobs.frame_sizes, "A message each way, by framing, size and mode"),
    "netty-framings": Group(pipeline_jobs.netty_framings, "128 B each way, in a framing that Netty has too"),
    "netty-stages": Group(pipeline_jobs.netty_stages, "A message each way, through a stage or in a large frame"),
    "netty-handlers": Group(pipeline_jobs.netty_handlers, "A message each way, through a handler in Lua or in Java",
                            "Both proxies also decode and encode in each direction, and that is where culvert gains:"
                            " by itself, a Lua handler is slower than a compiled one."),
    "fields": Group(protocol_jobs.fields, "A message through a step on one field, by protocol and the size of its text",
                    "`when` drops every other message, and `set` changes the field. Replies are relayed as bytes."
                    " `messages` has syslog and JSON beside rsyslog; no peer acts on each message of the others."),
    "first-message": Group(protocol_jobs.first_message, "A new connection, hashed by a field of its first message",
                           "The field is an MQTT client id or a FIX sender, which HAProxy can read too."),
    "modbus": Group(protocol_jobs.modbus_gateway, "A Modbus write through the gateway, by the number of clients",
                    "They share one connection to the device, one request at a time."),
    "redis": Group(redis_jobs.redis, "A Redis command, multiplexed",
                   "The clients are redis-benchmark's: 50 unless the job says otherwise, 8 for values of 4 MiB and 4"
                   " for long pipelines. nginx only relays bytes, and shares no connection."),
    "dns": Group(dns_jobs.dns, "A DNS query over TCP, by clients and the queries that each has in flight",
                 "One worker or thread passes them to one resolver. Neither proxy caches, and dnsdist's maxInFlight is"
                 " raised so that it pipelines too."),
    "links": Group(link_jobs.links, "A multiplexed line each way, without and with a `link`",
                   "culvert-link has a sign-on, a heartbeat and a rule for unsolicited messages. culvert-renewing signs"
                   " on anew after every 1,000 requests."),
    "tap": Group(link_jobs.tapping, "A line each way, without and with `culvert tap`",
                 "The cost is the daemon's, with a plain tap, with --payload and with --raw. A tap shows only so many"
                 " messages a second, so most of these pass it by."),
    "safeguards": Group(delivery_jobs.safeguards, "A syslog message, spread: plain, with a `queue` and with `retry`",
                        "It is the syslog job of `versus`. When the servers keep up, each burst of 128 kB waits for the"
                        " last to arrive, so the queue stays empty. A sender that never waits can outrun the servers,"
                        " and a queue then takes the excess."),
    "queue": Group(delivery_jobs.queue, "Filling and draining a disk queue, in time on the clock",
                   "One sender fills it, with messages of 128 B unless the job says otherwise, while the only server is"
                   " down. The server then starts, and checks that each arrives once. The wait for the next dial is"
                   " left out, and 1 GiB gets a single round. rsyslog has batches of 4,096 messages, files of 128 MiB,"
                   " no checkpoints and no syncs. Its disk queue writes every message; the disk-assisted one keeps up"
                   " to 50,000 in memory, which a crash loses.", "s"),
    "try": Group(command_jobs.trying, "`culvert try` on messages of 128 B, by step and size of input", "", "ms"),
    "listeners": Group(partial(command_jobs.lifecycle, "listeners"), "Loading a file with many listeners", LIFECYCLE,
                       "ms"),
    "routes": Group(partial(command_jobs.lifecycle, "routes"), "Loading a file with many routes", LIFECYCLE, "ms"),
    "admin": Group(command_jobs.admin, "The daemon's work for a question, by the number of connections", "", "ms"),
    "clients": Group(client_jobs.clients, "A unit of a real client's work, relayed"),
    "bare": Group(floor_jobs.bare, "A message or a new connection, beside a program that only makes the system calls",
                  "bare-copy relays with reads and writes, bare-splice through pipes, and bare-answer has no server."
                  " bare-boss is bare-copy with a separate thread that accepts. tests/bench/bare.cpp is their source."),
    "syscalls": Group(floor_jobs.syscalls, "System calls for a message, in a job of `versus`",
                      "A relayed round trip needs at least four, a read and a write each way, and on one connection a"
                      " wait each way too. A multiplexed one needs two.", "calls"),
    "boss": Group(floor_jobs.boss, "The accepting thread's time for a connection of one round trip",
                  "Its ceiling is one second over that time. It can feed as many workers as their time is a multiple of"
                  " its own. With few clients, much of its time goes on sleeping and waking; at its ceiling it never"
                  " sleeps, as with a full backlog of 4,000."),
}
