"""The jobs of `tls`: terminating, passing through and originating, beside HAProxy and nginx."""
import ssl
from functools import partial
from typing import Literal, NamedTuple

from . import Figures, Row
from .configs import Setup, free_listener
from .rig import Work, launched, steady_cost
from .session import Session
from .streams import idle_memory

PEERS = ("haproxy", "nginx", "nginx-half")


class Job(NamedTuple):
    description: str
    notes: str
    connections: int
    size: int = 128
    depth: int = 1
    habits: tuple[str, ...] = ()
    role: Literal["terminate", "passthrough", "originate"] = "terminate"
    unit: str = "µs"


JOBS = {
    "full": Job("TLS: a full handshake", "Each connection carries one 128 B round trip.", 32, habits=("churn=1",)),
    "resumed": Job("TLS: a resumed handshake", "The same, by a ticket.", 32, habits=("churn=1", "resume=1")),
    "rpc": Job("TLS: round trips", "They have 128 B, on 256 open connections.", 256),
    "bulk": Job("TLS: bulk", "32 KiB go each way, on 4 open connections.", 4, 32768, 64),
    "idle": Job("TLS: memory of an idle connection", "It has carried 4 KiB each way.", 1000, 4096, unit="B"),
    "passthrough": Job("TLS: passed through by SNI", "The server does the TLS. Each connection carries one round trip.",
                       32, habits=("churn=1", "resume=1"), role="passthrough"),
    "originate": Job("TLS: a connection to a server", "A plain client makes one round trip, and the proxy verifies the"
                     " server.", 32, habits=("churn=1",), role="originate"),
}


def measure(session: Session, job: str, version: str, name: str) -> Figures:
    shape, listener = JOBS[job], free_listener()
    setup = Setup([listener], connections=3900, by_sni=shape.role == "passthrough",
                  client_pem=session.pem if shape.role == "terminate" else None,
                  server_pem=session.pem if shape.role == "originate" else None)
    with launched(session, name, setup) as proxy:
        if job == "idle":
            context = ssl.create_default_context(cafile=session.pem)
            context.maximum_version = ssl.TLSVersion["TLSv" + version.replace(".", "_")]
            return idle_memory(proxy, listener, shape.connections, shape.size, warm=100, tls=context)
        habits = (*shape.habits, "reads=until_blocked", "waits=1", f"pem={session.pem}", f"tls_version={version}",
                  f"client_tls={shape.role != 'originate':d}", f"server_tls={shape.role != 'terminate':d}")
        work = Work(f"noise:{shape.size}", shape.connections, shape.depth, habits)
        handshakes_are_over = 0.25 + 0.002 * shape.connections
        return steady_cost(session, proxy, work, listener, handshakes_are_over, session.seconds)


def compare(session: Session, job: str, version: str) -> Row:
    return session.compare(PEERS, partial(measure, session, job, version))
