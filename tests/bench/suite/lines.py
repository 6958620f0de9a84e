"""The lines that the senders of `messages` write, and what each server is to get of them."""
import json
import random
import re

Lines = list[bytes]
APPS = "sshd nginx kernel cron postfix sudo systemd billing".split()
WORDS = """request from user session opened closed failed retry after timeout cache miss on shard took ms for
           order""".split()


def sentence(rng: random.Random, extra: int) -> str:
    """It is repeated to fill `extra` more bytes."""
    count = rng.randrange(6, 24)
    text = " ".join(rng.choice(WORDS) if rng.random() < 0.8 else str(rng.randrange(10**5)) for _ in range(count))
    return " ".join([text] * (1 + extra // (len(text) + 1)))


def syslog(rng: random.Random, extra: int, share_of_5424: float = 0.5) -> str:
    priority, app = 8 * rng.choice([1, 3, 4, 10, 16, 16]) + rng.choice([3, 4, 6, 6, 6, 7]), rng.choice(APPS)
    if rng.random() < share_of_5424:
        return f"<{priority}>1 2027-01-02T08:00:00.123Z host{rng.randrange(99)} {app} 77 - - {sentence(rng, extra)}"
    return f"<{priority}>Jan  2 08:00:00 host{rng.randrange(99)} {app}[77]: {sentence(rng, extra)}"


def event(rng: random.Random, extra: int) -> str:
    members = [("time", "2027-01-02T08:00:00.123Z"), ("app", rng.choice(APPS)),
               ("user", {"id": rng.randrange(10**6), "level": "gold"}), ("text", sentence(rng, extra)),
               ("level", rng.choice(["info", "info", "info", "error"])), ("tags", rng.sample(WORDS, 2))]
    rng.shuffle(members)
    return json.dumps(dict(members), separators=(",", ":"))


def metric(rng: random.Random, extra: int) -> str:
    name = f"servers.host{rng.randrange(500)}.{rng.choice(APPS)}.{rng.choice(WORDS)}{'.segment' * (extra // 8)}.count"
    return f"{name} {rng.randrange(10**5)} 1798876800"


def by_priority(lines: Lines) -> list[Lines]:
    priorities = [divmod(int(line[1:line.index(b">")]), 8) for line in lines]
    return [[line for line, (facility, severity) in zip(lines, priorities, strict=True)
             if severity != 7 and (facility in (4, 10)) == is_auth] for is_auth in (True, False)]


def by_level(lines: Lines) -> list[Lines]:
    return [[line for line in lines if (json.loads(line)["level"] == "error") == wanted] for wanted in (True, False)]


def rescaled(lines: Lines) -> list[Lines]:
    parts = (line.split(b" ") for line in lines)
    return [[b"%s %d %s" % (name, int(value) * 8, when) for name, value, when in parts if int(value) % 10]]


def with_sender_as_host(lines: Lines) -> list[Lines]:
    return [[re.sub(rb"host\d+", b"127.0.0.1", line, count=1) for line in lines]]


def unchanged(lines: Lines) -> list[Lines]:
    return [lines]
