"""The groups of jobs in `wide`. Each makes one table."""
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from . import client_jobs, command_jobs, delivery_jobs, dns_jobs, floor_jobs, pipeline_jobs, redis_jobs, relay_jobs
from .session import Jobs, Session


class Group(NamedTuple):
    jobs: Callable[[Session], Jobs]
    heading: str  # of the column of jobs
    unit: str = "µs"


GROUPS = {
    "sizes": Group(relay_jobs.sizes, "A round trip of"),
    "connections": Group(relay_jobs.connections, "Connections, each with 128 B in flight"),
    "slow": Group(relay_jobs.slow, "16 KiB each way, to"),
    "workers": Group(relay_jobs.workers, "A message or connection"),
    "transports": Group(relay_jobs.transports, "A message or connection"),
    "servers": Group(relay_jobs.servers, "A message or connection"),
    "latency": Group(relay_jobs.latency, "p99 of a quiet connection, beside"),
    "plain": Group(partial(pipeline_jobs.matrix, "plain"), "128 B each way, over TCP"),
    "tls": Group(partial(pipeline_jobs.matrix, "tls"), "128 B each way, over TLS"),
    "unix": Group(partial(pipeline_jobs.matrix, "unix"), "128 B each way, over Unix sockets"),
    "frame-sizes": Group(pipeline_jobs.frame_sizes, "A message each way"),
    "netty-framings": Group(pipeline_jobs.netty_framings, "128 B each way"),
    "netty-stages": Group(pipeline_jobs.netty_stages, "A message each way"),
    "netty-handlers": Group(pipeline_jobs.netty_handlers, "A message each way"),
    "redis": Group(redis_jobs.redis, "A command"),
    "safeguards": Group(delivery_jobs.safeguards, "A message of the `syslog` job"),
    "queue": Group(delivery_jobs.queue, "Messages of 128 B", "s"),
    "try": Group(command_jobs.trying, "`try` on messages of 128 B", "ms"),
    "listeners": Group(partial(command_jobs.lifecycle, "listeners"), "Step", "ms"),
    "routes": Group(partial(command_jobs.lifecycle, "routes"), "Step", "ms"),
    "admin": Group(command_jobs.admin, "The daemon's work for", "ms"),
    "clients": Group(client_jobs.clients, "Client and unit"),
    "dns": Group(dns_jobs.dns, "A query, with clients by queries in flight"),
    "syscalls": Group(floor_jobs.syscalls, "System calls per message", ""),
    "boss": Group(floor_jobs.boss, "Connections of one round trip"),
}
