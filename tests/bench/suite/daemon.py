"""A whole daemon, with its supervisor and its admin socket, for the jobs of `live`."""
import contextlib
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from .machine import free_ports
from .processes import resident_bytes
from .tapes import MIB

LOOPBACK = "127.0.0.1"
PATIENCE = 10.0


def scrape(port: int, path: str = "metrics") -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{LOOPBACK}:{port}/{path}") as page:
        return page.read().decode()


def require(holds: bool, failure: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {failure}")


class Daemon:
    def __init__(self, binary: str, work: Path) -> None:
        self.binary, self.config, self.log = binary, work / "culvert.yaml", work / "culvert.log"
        self.metrics_port = free_ports(1)[0]
        self.pid = 0

    def configure(self, text: str) -> None:
        self.config.write_text(f"admin: {{socket: admin.sock, metrics: '{LOOPBACK}:{self.metrics_port}'}}\n{text}")

    def command_line(self, name: str) -> list[str]:
        return [self.binary, name, "--config", str(self.config)]

    def command(self, name: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(self.command_line(name), capture_output=True, text=True, timeout=6 * PATIENCE)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with self.log.open("w") as log, subprocess.Popen(self.command_line("run"), stderr=log) as process:
            try:
                self.pid = process.pid
                while self.command("health").returncode != 0:
                    require(process.poll() is None, self.log.read_text())
                yield
                process.terminate()
                require(process.wait(2 * PATIENCE) == 0, "the daemon did not stop cleanly")
            finally:
                process.kill()

    def engine(self) -> int:
        deadline = time.monotonic() + PATIENCE
        while len(engines := Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()) != 1:
            require(time.monotonic() < deadline, f"{len(engines)} engines are left")
            time.sleep(0.01)
        return int(engines[0])

    def footprint(self) -> tuple[float, int]:
        """Resident MiB and open descriptors, of the supervisor and its engines: old ones may relay TLS sessions."""
        size = descriptors = 0
        for pid in [self.pid, *Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()]:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):  # it has just exited
                size += resident_bytes([Path(f"/proc/{pid}")])
                descriptors += len(os.listdir(f"/proc/{pid}/fd"))
        return size / MIB, descriptors

    def total(self, metric: str, label: str = "") -> int:
        lines = scrape(self.metrics_port).splitlines()
        return sum(int(line.split()[-1]) for line in lines if line.startswith(metric + "{") and label in line)


def round_trip(client: socket.socket, server: socket.socket) -> float:
    began = time.monotonic()
    for sender, receiver in ((client, server), (server, client)):
        sender.send(b"hello\n")
        require(receiver.recv(6) == b"hello\n", "a client was cut")
    return time.monotonic() - began
