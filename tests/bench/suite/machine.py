"""The cores, ports and peers of the machine that runs the benchmarks."""
import contextlib
import functools
import os
import shutil
import socket
from pathlib import Path

PROXY_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
JARS = Path("/usr/share/java")
NETTY_JARS = ":".join(map(str, [*JARS.glob("netty-*.jar"), *JARS.glob("jctools*.jar")]))
NGINX_STREAM_MODULE = os.environ.get("NGINX_STREAM_MODULE", "/usr/lib/nginx/modules/ngx_stream_module.so")
HAPROXY, NGINX = os.environ.get("HAPROXY_BIN", "haproxy"), os.environ.get("NGINX_BIN", "nginx")
PROGRAMS = {  # by peer
    **dict.fromkeys(("haproxy", "haproxy-tuned"), HAPROXY),
    **dict.fromkeys(("nginx", "nginx-tuned", "nginx-half", "nginx-js"), NGINX),
    **dict.fromkeys(("rsyslog", "rsyslog-assisted"), "rsyslogd"),
    **dict.fromkeys(("bare-copy", "bare-splice", "bare-answer", "bare-boss"), "g++"),
    "netty": "java", "carbon-c-relay": "carbon-c-relay", "twemproxy": "nutcracker", "dnsdist": "dnsdist",
}


def find_program(name: str) -> str | None:
    """Its absolute path. Daemons are in sbin, which not every user has on the PATH."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return path and os.path.abspath(path)


@functools.cache
def is_installed(peer: str) -> bool:
    found = bool(NETTY_JARS and find_program("javac") if peer == "netty" else find_program(PROGRAMS[peer]))
    if not found:
        print(f"skipping {peer}: not installed")
    return found


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def free_addresses(count: int) -> list[str]:
    return [f"127.0.0.1:{port}" for port in free_ports(count)]


def free_address() -> str:
    return free_addresses(1)[0]


def port_of(address: str) -> int:
    return int(address.rpartition(":")[2])


def connect(address: str) -> socket.socket:
    host, _, rest = address.partition(":")
    if host != "unix":
        return socket.create_connection((host, int(rest)))
    with socket.socket(socket.AF_UNIX) as local:
        local.connect(rest)
        return local.dup()


def listen(address: str) -> socket.socket:
    return socket.create_server((address.partition(":")[0], port_of(address)))


def busy_us() -> float:
    """The time for which the two cores have been busy, whatever they ran."""
    rows = {row[0]: row[1:] for row in map(str.split, Path("/proc/stat").read_text().splitlines())}
    ticks = sum(int(rows[f"cpu{core}"][column]) for core in (PROXY_CORE, LOAD_CORE) for column in (0, 1, 2, 5, 6))
    return ticks * 1e6 / os.sysconf("SC_CLK_TCK")
