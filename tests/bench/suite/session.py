"""What every job shares: the options, a scratch folder, the compiled tools, and the taking of rounds."""
import dataclasses
import functools
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from . import ROOT, SOURCES, Figures, Row
from .machine import NETTY_JARS, is_installed

TOOLS = ROOT / "build" / "bench"
HOST = "bench.test"
KEYS = {"ecdsa": ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"], "rsa": ["rsa:2048"], "rsa-3072": ["rsa:3072"]}
Jobs = Iterator[tuple[str, Callable[[], Row]]]


def is_stale(product: Path, sources: Iterable[Path]) -> bool:
    TOOLS.mkdir(parents=True, exist_ok=True)
    return not product.exists() or product.stat().st_mtime < max(source.stat().st_mtime for source in sources)


def compiled(name: str, files: str) -> Path:
    if is_stale(TOOLS / name, SOURCES.glob(files)):
        sources = (file for file in SOURCES.glob(files) if file.suffix == ".cpp")
        subprocess.run(["g++", "-std=c++20", "-O2", "-flto", *sources, "-o", TOOLS / name, "-lssl", "-lcrypto"],
                       check=True)
    return TOOLS / name


def netty_class_path() -> str:
    if is_stale(TOOLS / "NettyPipeline.class", SOURCES.glob("*.java")):
        subprocess.run(["javac", "-cp", NETTY_JARS, "-d", TOOLS, *SOURCES.glob("*.java")], check=True)
    return f"{NETTY_JARS}:{TOOLS}"


def make_certificate(pem: Path, key: str) -> Path:
    """Writes a certificate for HOST and its key to the one file."""
    subprocess.run(["openssl", "req", "-x509", "-newkey", *KEYS[key], "-nodes", "-subj", f"/CN={HOST}", "-addext",
                    f"subjectAltName=DNS:{HOST}", "-keyout", pem, "-out", pem], check=True, capture_output=True)
    return pem


def medians(rounds: list[Row], name: str) -> Figures:
    figures = {key: statistics.median(each[name][key] for each in rounds) for key in rounds[0][name]}
    if name != "culvert" and "culvert" in rounds[0]:
        figures["ratio"] = statistics.median(each[name]["cost"] / each["culvert"]["cost"] for each in rounds)
    return figures


@dataclasses.dataclass
class Session:
    culvert: str | None  # without it, only the peers run
    peers: list[str]
    rounds: int
    seconds: float
    work: Path
    key: str = "ecdsa"  # of the certificate
    extras: dict[str, str] = dataclasses.field(default_factory=dict)  # the command lines of further proxies, by name

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.work))

    def contenders(self, peers: Iterable[str]) -> list[str]:
        chosen = (peer for peer in peers if peer in self.peers and is_installed(peer))
        return [*["culvert"] * bool(self.culvert), *chosen, *self.extras]

    @functools.cached_property
    def pem(self) -> Path:
        return make_certificate(self.work / "site.pem", self.key)

    def in_turn(self, measures: dict[str, Callable[[], Figures]], most_rounds: int | None = None) -> Row:
        """Medians of the figures, and of each peer's cost over culvert's in the same round."""
        count = min(self.rounds, most_rounds or self.rounds)
        rounds = [{name: measure() for name, measure in measures.items()} for _ in range(count)]
        return {name: medians(rounds, name) for name in measures}

    def compare(self, peers: Iterable[str], measure: Callable[[str], Figures], most_rounds: int | None = None) -> Row:
        """`in_turn`, for a measure that takes the name of a contender."""
        return self.in_turn({name: functools.partial(measure, name) for name in self.contenders(peers)}, most_rounds)
