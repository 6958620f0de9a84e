"""Starts, times and stops the processes of a job."""
import contextlib
import dataclasses
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import versus

PATIENCE = 60.0


def free_address() -> str:
    return f"127.0.0.1:{versus.free_ports(1)[0]}"


def connect(address: str) -> socket.socket:
    host, _, rest = address.partition(":")
    if host != "unix":
        return socket.create_connection((host, int(rest)))
    with socket.socket(socket.AF_UNIX) as local:
        local.connect(rest)
        return local.dup()


def pinned(argv: list[str], workers: int = 1) -> list[str]:
    """A second worker has to share the load's core."""
    return ["taskset", "-c", ",".join(map(str, [versus.PROXY_CORE, versus.LOAD_CORE][:workers])), *argv]


@dataclasses.dataclass
class Process:
    child: subprocess.Popen[bytes]
    log: Path

    def fail(self, what: str) -> None:
        sys.exit(f"{self.log.read_text()[-2000:]}{' '.join(map(str, self.child.args))}: {what}")

    def wait_until(self, holds: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not holds():
            if self.child.poll() is not None or time.monotonic() > deadline:
                self.fail(f"did not {what}")
            time.sleep(0.0005)

    def reach(self, address: str) -> socket.socket:
        """Connects as soon as the process listens there."""
        connections = []

        def connects() -> bool:
            with contextlib.suppress(ConnectionRefusedError, FileNotFoundError):
                connections.append(connect(address))
            return bool(connections)

        self.wait_until(connects, f"listen on {address}")
        return connections[0]

    def threads(self) -> list[Path]:
        return [task for pid in versus.family(self.child.pid) for task in Path(f"/proc/{pid}/task").iterdir()]

    def cpu_us(self, prefix: str = "") -> float:
        """User and kernel time, of the threads whose names start so."""
        chosen = (task for task in self.threads() if (task / "comm").read_text().startswith(prefix))
        return sum(int((task / "schedstat").read_text().split()[0]) for task in chosen) / 1000

    def is_at_rest(self) -> bool:
        before = self.cpu_us()
        time.sleep(0.02)
        return self.cpu_us() - before < 100


@contextlib.contextmanager
def started(argv: list[str], folder: Path, **options: Any) -> Iterator[Process]:  # noqa: ANN401
    with (folder / "log").open("w") as log:
        child = subprocess.Popen(argv, stdout=log, stderr=log, cwd=folder, start_new_session=True, **options)
    try:
        yield Process(child, folder / "log")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def cpu_seconds_at_exit(child: subprocess.Popen[bytes]) -> float:
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 0:
        sys.exit(f"{' '.join(map(str, child.args))} failed")
    return usage.ru_utime + usage.ru_stime
