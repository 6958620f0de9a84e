"""The jobs of the drivers in tests/bench, what they share, and the data file, tables and chart of scripts/bench."""
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1]
ROOT = SOURCES.parents[1]

Figures = dict[str, float]
Row = dict[str, Figures]  # by program
Table = dict[str, Row]  # by job
