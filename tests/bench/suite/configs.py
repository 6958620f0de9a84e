"""One description of a proxy's work, written out in the language of each."""
import dataclasses
import os
from pathlib import Path
from typing import Literal

from . import tls, versus
from .session import Session, netty_class_path

RELAY = "forward: {to: pool}"


@dataclasses.dataclass(frozen=True)
class Listener:
    address: str
    servers: list[str]
    pipeline: str = RELAY  # culvert's, in which `pool` stands for the servers
    routes: int = 0  # by SNI; only the last leads to the servers


@dataclasses.dataclass(frozen=True)
class Setup:
    listeners: list[Listener]
    workers: int = 1
    connections: int = 1000  # the peers size their tables by it
    balance: Literal["round_robin", "least", "hash"] = "round_robin"
    key: str | None = None  # of culvert's hash
    pem: Path | None = None  # for TLS on both sides
    metrics: str | None = None  # an address; also turns on HAProxy's admin socket
    reloads: bool = False  # the peers then need their master processes
    netty: tuple[str, ...] = ()  # NettyPipeline's arguments
    script: str = ""  # culvert's handler.lua


def nth_address(block: int, number: int, port: int) -> str:
    """Loopback has addresses to spare, where ports would run out."""
    return f"127.{block}.{number // 250}.{number % 250 + 1}:{port}"


def route_host(number: int) -> str:
    return f"site{number}.{tls.HOST}"


def route_targets(listener: Listener) -> dict[str, str]:
    unused = [nth_address(3, number, 9) for number in range(listener.routes - 1)]
    return {route_host(number): to for number, to in enumerate([*unused, listener.servers[0]][:listener.routes])}


def culvert_config(setup: Setup, folder: Path, tuned: bool) -> str:
    metrics = f", metrics: '{setup.metrics}'" if setup.metrics else ""
    top = f"workers: {setup.workers}\nlog: {{access: false}}\nadmin: {{socket: admin.sock{metrics}}}\n"
    upstreams, listeners = ["upstreams:"], ["listeners:"]
    (folder / "handler.lua").write_text(setup.script)
    for number, each in enumerate(setup.listeners):
        upstreams += [f"  pool{number}:", f"    servers: {each.servers}"]
        upstreams += [f"    balance: {setup.balance}"] * (setup.balance != "round_robin")
        upstreams += [f"    key: {setup.key}"] * bool(setup.key)
        listeners += [f"  front{number}:", f"    listen: {each.address}",
                      f"    pipeline: [{each.pipeline.replace('pool', f'pool{number}')}]"]
        if setup.pem:
            upstreams.append(f"    tls: {{ca: {setup.pem}, server_name: {tls.HOST}}}")
            listeners.append(f"    tls: {{cert: {setup.pem}, key: {setup.pem}}}")
        listeners += ["    routes:"] * bool(each.routes)
        listeners += [f"      - {{sni: {host}, pipeline: [forward: {{to: '{to}'}}]}}"
                      for host, to in route_targets(each).items()]
    return top + "\n".join([*upstreams, *listeners, ""])


def haproxy_config(setup: Setup, folder: Path, tuned: bool) -> str:
    balance = {"round_robin": "roundrobin", "least": "leastconn", "hash": "source\n hash-type consistent"}
    accept, dial = (f"ssl crt {setup.pem}", f"ssl verify required ca-file {setup.pem}") if setup.pem else ("", "")
    lines = ["global", f" nbthread {setup.workers}", f" maxconn {setup.connections + 100}"]
    lines += [" tune.pipesize 1048576"] * tuned + [f" stats socket {folder}/admin.sock"] * bool(setup.metrics)
    lines += ["defaults", " mode tcp", " timeout connect 5s", " timeout client 1h", " timeout server 1h",
              f" balance {balance[setup.balance]}", *[" option splice-auto"] * tuned]
    for number, each in enumerate(setup.listeners):
        lines += [f"listen front{number}", f" bind {each.address} {accept}"]
        lines += [f" server s{index} {server} {dial}" for index, server in enumerate(each.servers)]
        if targets := route_targets(each):
            (folder / "routes.map").write_text("".join(f"{host} {host}\n" for host in targets))
            lines += [" tcp-request inspect-delay 5s", " tcp-request content accept if { req.ssl_hello_type 1 }",
                      f" use_backend %[req.ssl_sni,lower,map({folder}/routes.map)]"]
            lines += [f"backend {host}\n server s {to}" for host, to in targets.items()]
    if setup.metrics:
        lines += ["frontend metrics", " mode http", f" bind {setup.metrics}",
                  " http-request use-service prometheus-exporter"]
    return "\n".join([*lines, ""]).replace("unix:", "unix@")


def nginx_config(setup: Setup, folder: Path, tuned: bool) -> str:
    module = os.environ.get("NGINX_STREAM_MODULE", "/usr/lib/nginx/modules/ngx_stream_module.so")
    balance = {"round_robin": "", "least": "least_conn;", "hash": "hash $remote_addr consistent;"}[setup.balance]
    lines = [f"load_module {module}; user nobody nogroup; daemon off; pid {folder}/pid;",
             f"worker_processes {setup.workers};" if setup.reloads or setup.workers > 1 else "master_process off;",
             f"events {{ worker_connections {2 * setup.connections + len(setup.listeners) + 200}; }}",
             "stream { map_hash_max_size 65536; map_hash_bucket_size 128;", *["proxy_buffer_size 256k;"] * tuned]
    if setup.pem:
        lines.append(f"ssl_certificate {setup.pem}; ssl_certificate_key {setup.pem}; ssl_protocols TLSv1.3;"
                     f" proxy_ssl on; proxy_ssl_verify on; proxy_ssl_trusted_certificate {setup.pem};"
                     f" proxy_ssl_name {tls.HOST}; proxy_ssl_protocols TLSv1.3;")
    options = " ssl" * bool(setup.pem) + " reuseport" * (setup.workers > 1)
    for number, each in enumerate(setup.listeners):
        action = f"proxy_pass pool{number};"
        lines.append(f"upstream pool{number} {{ {balance} {' '.join(f'server {s};' for s in each.servers)} }}")
        if targets := route_targets(each):
            action = "ssl_preread on; proxy_pass $chosen;"
            lines += ["map $ssl_preread_server_name $chosen {", *(f"{h} {to};" for h, to in targets.items()), "}"]
        lines.append(f"server {{ listen {each.address} backlog=4096{options}; {action} }}")
    return "\n".join([*lines, "}", ""])


def twemproxy_config(setup: Setup, folder: Path, tuned: bool) -> str:
    servers = "".join(f"   - {server}:1\n" for server in setup.listeners[0].servers)
    return f"pool:\n  listen: {setup.listeners[0].address}\n  redis: true\n  servers:\n{servers}"


def dnsdist_config(setup: Setup, folder: Path, tuned: bool) -> str:
    """It pipelines as culvert does, and asks nobody for news of its own version."""
    front = setup.listeners[0]
    return (f'setSecurityPollSuffix("")\nsetMaxTCPClientThreads({setup.workers})\n'
            f'setLocal("{front.address}", {{maxInFlight = 1024}})\n'
            + "".join(f'newServer({{address = "{server}", tcpOnly = true, maxInFlight = 1024}}):setUp()\n'
                      for server in front.servers))


def command(session: Session, name: str, setup: Setup, folder: Path, only_check: bool = False) -> list[str]:
    """Writes the proxy's configuration into the folder."""
    if name == "netty":
        ports = [address.split(":")[1] for address in (setup.listeners[0].address, setup.listeners[0].servers[0])]
        return ["java", "-cp", netty_class_path(), "NettyPipeline", *ports, *setup.netty]
    haproxy_mode = "-c" if only_check else "-W" if setup.reloads else "-db"
    write, argv = {
        "culvert": (culvert_config, [session.culvert, "check" if only_check else "run", "--config"]),
        "haproxy": (haproxy_config, [versus.HAPROXY, haproxy_mode, "-f"]),
        "twemproxy": (twemproxy_config, ["nutcracker", "-a", "127.0.0.1", "-s", str(versus.free_ports(1)[0]), "-c"]),
        "dnsdist": (dnsdist_config, ["dnsdist", "--supervised", "--disable-syslog", "-C"]),
        "nginx": (nginx_config, [versus.NGINX, "-e", "stderr", *["-t"] * only_check, "-c"]),
    }[name.removesuffix("-tuned")]
    (folder / "proxy.conf").write_text(write(setup, folder, name.endswith("-tuned")))
    return [*argv, str(folder / "proxy.conf")]
