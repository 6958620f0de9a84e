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
from typing import Any, NoReturn

from . import Figures
from .machine import LOAD_CORE, PROXY_CORE, busy_us, connect, port_of

PATIENCE = 60.0


def pinned(argv: list[str], workers: int = 1) -> list[str]:
    """A second worker has to share the load's core."""
    return ["taskset", "-c", ",".join(map(str, [PROXY_CORE, LOAD_CORE][:workers])), *argv]


def resident_bytes(processes: list[Path]) -> int:
    return sum(int((folder / "statm").read_text().split()[1]) for folder in processes) * os.sysconf("SC_PAGE_SIZE")


@dataclasses.dataclass
class Process:
    child: subprocess.Popen[bytes]
    log: Path

    def fail(self, what: str) -> NoReturn:
        sys.exit(f"{self.log.read_text(errors='replace')[-2000:]}{' '.join(map(str, self.child.args))}: {what}")

    def wait_until(self, holds: Callable[[], bool], what: str, pause: float = 0.0005) -> None:
        deadline = time.monotonic() + PATIENCE
        while not holds():
            if self.child.poll() is not None or time.monotonic() > deadline:
                self.fail(f"did not {what}")
            time.sleep(pause)

    def reach(self, address: str) -> socket.socket:
        """Connects as soon as the process listens there."""
        connections = []

        def connects() -> bool:
            with contextlib.suppress(ConnectionRefusedError, FileNotFoundError):
                connections.append(connect(address))
            return bool(connections)

        self.wait_until(connects, f"listen on {address}")
        return connections[0]

    def wait_to_listen(self, address: str) -> None:
        """Unlike `reach`, it makes no connection that a server would see."""
        argv = ["ss", "-Hltn", f"sport = {port_of(address)}"]
        self.wait_until(lambda: bool(subprocess.check_output(argv)), f"listen on {address}", pause=0.02)

    def family(self) -> list[Path]:
        """The folders in /proc of this process and of every one that it started."""
        members = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(int(entry.name)) == self.child.pid:
                    members.append(entry)
        return members

    def resident_bytes(self) -> int:
        return resident_bytes(self.family())

    def cpu_us(self, prefix: str = "") -> float:
        """User and kernel time, of the threads whose names start so."""
        threads = (task for member in self.family() for task in (member / "task").iterdir())
        chosen = (task for task in threads if not prefix or (task / "comm").read_text().startswith(prefix))
        return sum(int((task / "schedstat").read_text().split()[0]) for task in chosen) / 1000

    def clocks(self) -> Figures:
        return {"cost": self.cpu_us(), "machine": busy_us()}

    def per_message(self, before: Figures, messages: float) -> Figures:
        return {key: (now - before[key]) / messages for key, now in self.clocks().items()}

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
