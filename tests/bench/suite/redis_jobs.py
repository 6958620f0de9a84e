"""Multiplexed Redis, on the work that `messages` leaves out."""
import contextlib
from functools import partial

from . import Row, configs
from .client_jobs import cost, redis_benchmark, redis_server
from .machine import free_address, port_of
from .rig import launched
from .session import Jobs, Session
from .tapes import KIB, MIB

PIPELINE = "decode: redis, forward: {to: pool, mode: multiplex}"


def redis_setup(address: str, servers: list[str]) -> configs.Setup:
    """Several servers are shards."""
    shards = {"balance": "hash", "key": "redis.key"} if len(servers) > 1 else {}
    return configs.Setup([configs.Listener(address, servers, PIPELINE)], **shards)


def through(session: Session, servers: list[str], per_second: int, *arguments: object) -> Row:
    """nginx relays to one server, and so has no part in a job with shards."""
    client = partial(redis_benchmark, max(1, int(session.seconds * per_second)), arguments)
    with contextlib.ExitStack() as held:
        measures = {}
        for name in session.contenders(("twemproxy",) if len(servers) > 1 else ("twemproxy", "nginx")):
            front = free_address()
            proxy = held.enter_context(launched(session, name, redis_setup(front, servers)))
            client(port_of(front))
            measures[name] = partial(cost, proxy, client, port_of(front))
        return session.in_turn(measures)


def redis(session: Session) -> Jobs:
    with contextlib.ExitStack() as held:
        servers = [held.enter_context(redis_server(session)) for _ in range(3)]
        one = partial(through, session, servers[:1])
        for label, size, per_second in (("1 KiB", KIB, 60_000), ("64 KiB", 64 * KIB, 10_000), ("4 MiB", 4 * MIB, 200)):
            for command in ("set", "get"):
                yield f"`{command.upper()}` of {label}", partial(
                    one, per_second, "-c", 8 if size >= MIB else 50, "-d", size, "-t", command)
        yield "`LRANGE` of 100 elements", partial(one, 20_000, "-t", "lrange_100")
        yield "`INCR`, one client", partial(one, 15_000, "-c", 1, "-t", "incr")
        yield "`INCR`, pipelines of 1,000", partial(one, 1_000_000, "-c", 4, "-P", 1000, "-t", "incr")
        sharded = partial(through, session, servers)
        yield "Shards: `GET`", partial(sharded, 60_000, "-r", 10_000, "get", "key:__rand_int__")
        yield "Shards: `MGET` of 20 keys", partial(sharded, 20_000, "-r", 10_000, "mget", *["key:__rand_int__"] * 20)
