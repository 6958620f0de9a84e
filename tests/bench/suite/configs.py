"""One description of a proxy's work, written out in the language of each."""
import dataclasses
import re
import shlex
from pathlib import Path
from typing import Literal

from .machine import NGINX_STREAM_MODULE, PROGRAMS, find_program, free_addresses, free_ports, port_of
from .session import HOST, Session, compiled, netty_class_path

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
    upstream: str = ""  # a further key of culvert's upstream
    client_pem: Path | None = None  # for TLS with the clients
    server_pem: Path | None = None  # for TLS with the servers
    by_sni: bool = False  # clients must ask for HOST, and their TLS is passed through
    spreads_logs: bool = False  # HAProxy then forwards syslog messages, not bytes
    metrics: str | None = None  # an address; also turns on HAProxy's admin socket
    reloads: bool = False  # the peers then need their master processes
    netty: tuple[str, ...] = ()  # the arguments of NettyRelay or NettyPipeline
    script: str = ""  # culvert's handler.lua
    # By peer, what only its own language can say. Here and in a pipeline, @PORT@ is the first listener's port, @0@ is
    # that of its first server, and @FOLDER@ is the proxy's own.
    rules: dict[str, str] = dataclasses.field(default_factory=dict)


def free_listener(servers: int = 1, pipeline: str = RELAY) -> Listener:
    address, *rest = free_addresses(1 + servers)
    return Listener(address, rest, pipeline)


def nth_address(block: int, number: int, port: int) -> str:
    """Loopback has addresses to spare, where ports would run out."""
    return f"127.{block}.{number // 250}.{number % 250 + 1}:{port}"


def route_host(number: int) -> str:
    return f"site{number}.{HOST}"


def route_targets(listener: Listener) -> dict[str, str]:
    unused = [nth_address(3, number, 9) for number in range(listener.routes - 1)]
    return {route_host(number): to for number, to in enumerate([*unused, listener.servers[0]][:listener.routes])}


def culvert_config(setup: Setup, folder: Path, name: str) -> str:
    metrics = f", metrics: '{setup.metrics}'" if setup.metrics else ""
    top = f"workers: {setup.workers}\nlog: {{access: false}}\nadmin: {{socket: admin.sock{metrics}}}\n"
    upstreams, listeners = ["upstreams:"], ["listeners:"]
    (folder / "handler.lua").write_text(setup.script)
    for number, each in enumerate(setup.listeners):
        upstreams += [f"  pool{number}:", f"    servers: {each.servers}"]
        upstreams += [f"    balance: {setup.balance}"] * (setup.balance != "round_robin")
        upstreams += [f"    key: {setup.key}"] * bool(setup.key)
        upstreams += [f"    {setup.upstream}"] * bool(setup.upstream)
        upstreams += [f"    tls: {{ca: {setup.server_pem}, server_name: {HOST}}}"] * bool(setup.server_pem)
        pipeline = f"pipeline: [{each.pipeline.replace('pool', f'pool{number}')}]"
        listeners += [f"  front{number}:", f"    listen: {each.address}",
                      f"    routes: [{{sni: {HOST}, {pipeline}}}]" if setup.by_sni else f"    {pipeline}"]
        listeners += [f"    tls: {{cert: {setup.client_pem}, key: {setup.client_pem}}}"] * bool(setup.client_pem)
        listeners += ["    routes:"] * bool(each.routes)
        listeners += [f"      - {{sni: {host}, pipeline: [forward: {{to: '{to}'}}]}}"
                      for host, to in route_targets(each).items()]
    return top + "\n".join([*upstreams, *listeners, ""])


def haproxy_log_forward(listener: Listener) -> list[str]:
    rings = [f"ring r{index}\n size 67108864\n timeout connect 5s\n timeout server 1h\n server a {server}"
             for index, server in enumerate(listener.servers)]
    return [*rings, "log-forward front", f" bind {listener.address}", " timeout client 1h",
            *(f" log ring@r{index} sample {index + 1}:{len(rings)} local0" for index in range(len(rings)))]


def haproxy_config(setup: Setup, folder: Path, name: str) -> str:
    tuned = name == "haproxy-tuned"
    lines = ["global", f" nbthread {setup.workers}", f" maxconn {setup.connections + 100}"]
    lines += [" tune.pipesize 1048576"] * tuned + [f" stats socket {folder}/admin.sock"] * bool(setup.metrics)
    if setup.spreads_logs:
        return "\n".join([*lines, *haproxy_log_forward(setup.listeners[0]), ""])
    balance = {"round_robin": "roundrobin", "least": "leastconn", "hash": "source\n hash-type consistent"}
    accept = f"ssl crt {setup.client_pem}" * bool(setup.client_pem)
    dial = f"ssl verify required ca-file {setup.server_pem} sni str({HOST})" * bool(setup.server_pem)
    await_hello = [" tcp-request inspect-delay 5s", " tcp-request content accept if { req.ssl_hello_type 1 }"]
    lines += ["defaults", " mode tcp", " timeout connect 5s", " timeout client 1h", " timeout server 1h",
              f" balance {balance[setup.balance]}", *[" option splice-auto"] * tuned]
    for number, each in enumerate(setup.listeners):
        lines += [f"{'frontend' if setup.by_sni else 'listen'} front{number}", f" bind {each.address} {accept}"]
        lines += setup.rules.get(name, "").splitlines()
        if setup.by_sni:
            lines += [*await_hello, f" use_backend pool{number} if {{ req.ssl_sni -i {HOST} }}",
                      f"backend pool{number}"]
        lines += [f" server s{index} {server} {dial}" for index, server in enumerate(each.servers)]
        if targets := route_targets(each):
            (folder / "routes.map").write_text("".join(f"{host} {host}\n" for host in targets))
            lines += [*await_hello, f" use_backend %[req.ssl_sni,lower,map({folder}/routes.map)]"]
            lines += [f"backend {host}\n server s {to}" for host, to in targets.items()]
    if setup.metrics:
        lines += ["frontend metrics", " mode http", f" bind {setup.metrics}",
                  " http-request use-service prometheus-exporter"]
    return "\n".join([*lines, ""]).replace("unix:", "unix@")


def nginx_config(setup: Setup, folder: Path, name: str) -> str:
    balance = {"round_robin": "", "least": "least_conn;", "hash": "hash $remote_addr consistent;"}[setup.balance]
    modules = [NGINX_STREAM_MODULE]
    if name == "nginx-js":
        modules.append(Path(NGINX_STREAM_MODULE).with_name("ngx_stream_js_module.so"))
        (folder / "filter.js").write_text(setup.rules[name])
    variant = {"nginx": "", "nginx-tuned": "proxy_buffer_size 256k;", "nginx-half": "proxy_half_close on;",
               "nginx-js": f"js_import f from {folder}/filter.js; js_filter f.filter;"}[name]
    lines = [*(f"load_module {module};" for module in modules), f"user nobody nogroup; daemon off; pid {folder}/pid;",
             f"worker_processes {setup.workers};" if setup.reloads or setup.workers > 1 else "master_process off;",
             f"events {{ worker_connections {2 * setup.connections + len(setup.listeners) + 200}; }}",
             "stream { map_hash_max_size 65536; map_hash_bucket_size 128;", variant]
    if pem := setup.client_pem:
        lines.append(f"ssl_certificate {pem}; ssl_certificate_key {pem}; ssl_protocols TLSv1.2 TLSv1.3;")
    if pem := setup.server_pem:
        lines.append(f"proxy_ssl on; proxy_ssl_verify on; proxy_ssl_trusted_certificate {pem}; proxy_ssl_name {HOST};"
                     " proxy_ssl_server_name on; proxy_ssl_protocols TLSv1.2 TLSv1.3;")
    options = " ssl" * bool(setup.client_pem) + " reuseport" * (setup.workers > 1)
    for number, each in enumerate(setup.listeners):
        action = f"proxy_pass pool{number};"
        lines.append(f"upstream pool{number} {{ {balance} {' '.join(f'server {s};' for s in each.servers)} }}")
        if targets := {HOST: f"pool{number}"} if setup.by_sni else route_targets(each):
            action = "ssl_preread on; proxy_pass $chosen;"
            lines += ["map $ssl_preread_server_name $chosen {", *(f"{h} {to};" for h, to in targets.items()), "}"]
        lines.append(f"server {{ listen {each.address} backlog=4096{options}; {action} }}")
    return "\n".join([*lines, "}", ""])


def twemproxy_config(setup: Setup, folder: Path, name: str) -> str:
    servers = "".join(f"   - {server}:1\n" for server in setup.listeners[0].servers)
    return f"pool:\n  listen: {setup.listeners[0].address}\n  redis: true\n  servers:\n{servers}"


def dnsdist_config(setup: Setup, folder: Path, name: str) -> str:
    """It pipelines as culvert does, and asks nobody for news of its own version."""
    front = setup.listeners[0]
    return (f'setSecurityPollSuffix("")\nsetMaxTCPClientThreads({setup.workers})\n'
            f'setLocal("{front.address}", {{maxInFlight = 1024}})\n'
            + "".join(f'newServer({{address = "{server}", tcpOnly = true, maxInFlight = 1024}}):setUp()\n'
                      for server in front.servers))


def own_rules(setup: Setup, folder: Path, name: str) -> str:
    return setup.rules[name]


def filled_in(config: str, listener: Listener, folder: Path) -> str:
    def value(mark: re.Match[str]) -> str:
        if mark[1] == "FOLDER":
            return str(folder)
        return str(port_of(listener.address if mark[1] == "PORT" else listener.servers[int(mark[1])]))
    return re.sub(r"@(FOLDER|PORT|\d+)@", value, config)


def command(session: Session, name: str, setup: Setup, folder: Path, only_check: bool = False) -> list[str]:
    """Writes the proxy's configuration into the folder."""
    first = setup.listeners[0]
    if name in session.extras:
        line = session.extras[name].format(port=port_of(first.address), upstream=port_of(first.servers[0]))
        program, *arguments = shlex.split(line)
        return [find_program(program) or program, *arguments]
    ports = (str(port_of(address)) for address in (first.address, first.servers[0]))
    if name.startswith("bare-"):
        how = ["copy", "boss"] if name == "bare-boss" else [name.removeprefix("bare-"), "own"]
        return [str(compiled("bare", "bare.cpp")), *ports, str(setup.workers), *how]
    if name == "netty":
        main = "NettyRelay" if setup.netty[0] in ("raw", "framed") else "NettyPipeline"
        return ["java", "-cp", netty_class_path(), main, *ports, *setup.netty]
    haproxy_mode = "-c" if only_check else "-W" if setup.reloads else "-db"
    write, arguments = {
        "culvert": (culvert_config, ["check" if only_check else "run", "--config"]),
        "haproxy": (haproxy_config, [haproxy_mode, "-f"]),
        "nginx": (nginx_config, ["-e", "stderr", *["-t"] * only_check, "-c"]),
        "twemproxy": (twemproxy_config, ["-a", "127.0.0.1", "-s", str(free_ports(1)[0]), "-c"]),
        "dnsdist": (dnsdist_config, ["--supervised", "--disable-syslog", "-C"]),
        "rsyslog": (own_rules, ["-n", "-i", "NONE", "-f"]),
        # Its queue drops what does not fit, and so has room for a whole job.
        "carbon": (own_rules, ["-w", "1", "-q", "300000", "-s", "-f"]),
    }[name.partition("-")[0]]
    (folder / "proxy.conf").write_text(filled_in(write(setup, folder, name), first, folder))
    program = session.culvert if name == "culvert" else find_program(PROGRAMS[name])
    return [program, *arguments, str(folder / "proxy.conf")]
