"""Puts the headline figures between their markers in a page."""
import re
from collections.abc import Iterable

from . import Row
from .driver import number
from .figures import Results, best_peer, describe

NAMES = {
    "culvert": "culvert", "haproxy": "HAProxy", "haproxy-tuned": "HAProxy, tuned", "nginx": "nginx",
    "nginx-tuned": "nginx, tuned", "nginx-half": "nginx, half-close", "netty": "Netty", "rsyslog": "rsyslog",
    "rsyslog-assisted": "rsyslog, disk-assisted", "carbon-c-relay": "carbon-c-relay", "nginx-js": "nginx's JavaScript",
    "twemproxy": "twemproxy", "dnsdist": "dnsdist",
}
LABELS = {  # for jobs of `wide`, which have only their group's description
    ("wide/queue", "1 GiB"): "Filling and draining a 1 GiB queue, on the clock",
    ("wide/netty-handlers", "The handler of `script`"): "The metrics script, beside a compiled handler",
    ("wide/dns", "256 by 1"): "DNS, 256 clients with one query each",
}
TABLES = {  # by marker, the groups and jobs
    "versus": [("versus", job) for job in "frames syslog multiplex bulk idle rpc latency churn".split()],
    "messages": [("messages", job) for job in "route json graphite script redis redis-shards".split()],
    "wide": list(LABELS),
    "tls": [("tls", job) for job in "full resumed rpc bulk idle passthrough originate".split()],
}


def label_of(group: str, job: str) -> str:
    return LABELS.get((group, job)) or describe(group, job)[0]


def ratio_for(results: Results, group: str, job: str) -> str:
    """The jobs of `bare` also have real peers, but are there for the bare relay's ratio."""
    row = results[group][job]
    return lead({name: row[name] for name in row if group != "wide/bare" or name.startswith("bare-")})


def times(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 100 else 1 if ratio >= 10 else 2}f}x"


def lead(row: Row) -> str:
    return times(row[peer]["ratio"]) if (peer := best_peer(row)) else ""


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---", *["---:"] * (len(header) - 1)], *rows])


def comparison(results: Results, jobs: list[tuple[str, str]]) -> str:
    rows = {(group, job): results[group][job] for group, job in jobs if job in results.get(group, {})}
    names = [name for name in NAMES if any(name in row for row in rows.values())]

    def cells(group: str, job: str, row: Row) -> list[str]:
        unit = describe(group, job)[1]
        costs = (f"{number(row[name]['cost'])} {unit}" if name in row else "" for name in names)
        return [f"{label_of(group, job)} (`{group.partition('/')[2] or job}`)", *costs, lead(row)]

    return markdown(["Job", *(NAMES[name] for name in names), "Best peer / culvert"],
                    (cells(*key, row) for key, row in rows.items()))


def with_figures(page: str, results: Results) -> str:
    """A table goes between <!-- NAME --> and <!-- /NAME -->, and a single ratio after <!-- GROUP: JOB -->."""
    page = re.sub(r"<!-- (\w+) -->\n.*?<!-- /\1 -->",
                  lambda at: f"<!-- {at[1]} -->\n\n{comparison(results, TABLES[at[1]])}\n<!-- /{at[1]} -->",
                  page, flags=re.DOTALL)
    return re.sub(r"(<!-- (\S+): (.+?) -->)(?:[\d.]+x)?", lambda at: at[1] + ratio_for(results, at[2], at[3]), page)
