"""The jobs of `wide`, and the tables and chart of scripts/bench."""
import runpy
from pathlib import Path
from types import SimpleNamespace

SOURCES = Path(__file__).resolve().parents[1]
ROOT = SOURCES.parents[1]
tls = SimpleNamespace(**runpy.run_path(str(SOURCES / "tls")))
versus = tls.versus

Figures = dict[str, float]
Row = dict[str, Figures]  # by proxy
Table = dict[str, Row]  # by job
