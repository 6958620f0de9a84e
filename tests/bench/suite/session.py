"""What every job shares: the options, a scratch folder, the compiled tools, and the taking of rounds."""
import argparse
import dataclasses
import functools
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from . import ROOT, SOURCES, Figures, Row, tls, versus

TOOLS = ROOT / "build" / "bench"
Jobs = Iterator[tuple[str, Callable[[], Row]]]


def is_stale(product: Path, source: Path) -> bool:
    TOOLS.mkdir(parents=True, exist_ok=True)
    return not product.exists() or product.stat().st_mtime < source.stat().st_mtime


def compiled(name: str) -> Path:
    if is_stale(TOOLS / name, source := SOURCES / f"{name}.cpp"):
        subprocess.run(["g++", "-std=c++20", "-O2", source, "-o", TOOLS / name, "-lssl", "-lcrypto"], check=True)
    return TOOLS / name


def netty_class_path() -> str:
    if is_stale(TOOLS / "NettyPipeline.class", SOURCES / "NettyPipeline.java"):
        subprocess.run(["javac", "-cp", versus.NETTY_JARS, "-d", TOOLS, *SOURCES.glob("*.java")], check=True)
    return f"{versus.NETTY_JARS}:{TOOLS}"


@dataclasses.dataclass
class Session:
    culvert: str
    peers: list[str]
    rounds: int
    seconds: float
    work: Path

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.work))

    def contenders(self, peers: Iterable[str]) -> list[str]:
        return ["culvert", *(peer for peer in peers if peer.split("-")[0] in self.peers)]

    @functools.cached_property
    def pem(self) -> Path:
        tls.prepare(self.work, argparse.Namespace(key="ecdsa", load=compiled("tls_load")))
        return self.work / "site.pem"

    def in_turn(self, measures: dict[str, Callable[[], Figures]], most_rounds: int | None = None) -> Row:
        """Medians of the figures, and of each peer's cost over culvert's in the same round."""
        count = min(self.rounds, most_rounds or self.rounds)
        rounds = [{name: measure() for name, measure in measures.items()} for _ in range(count)]
        return {name: tls.summarise(rounds, name) for name in measures}
