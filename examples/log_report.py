"""Summarise a web server's access log. It runs for a few seconds, and has three flaws to find."""

from __future__ import annotations

import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

LINE = re.compile(r'(\S+) \[(.+?)\] "GET (\S+)" (\d+)')
PATHS = ["/", "/login", "/search", "/cart", "/checkout", "/api/stock"]


class Request(NamedTuple):
    client: str
    when: datetime
    path: str
    status: int


def read_log(count: int) -> Iterator[str]:
    dice = random.Random(1)
    for second in range(count):
        client = f"192.0.2.{dice.randrange(250)}/{dice.randrange(16)}"
        clock = f"{second // 3600 % 24:02}:{second // 60 % 60:02}:{second % 60:02}"
        status = 500 if dice.random() < 0.01 else 200
        yield f'{client} [01/Mar/2026 {clock}] "GET {dice.choice(PATHS)}" {status}'


def parse(line: str) -> Request:
    match = LINE.match(line)
    if match is None:
        raise ValueError(f"not a log line: {line!r}")
    when = datetime.strptime(match[2], "%d/%b/%Y %H:%M:%S")
    return Request(match[1], when, match[3], int(match[4]))


def count_visitors(requests: list[Request]) -> int:
    seen: list[str] = []
    for request in requests:
        if request.client not in seen:
            seen.append(request.client)
    return len(seen)


def look_up_owner(path: str) -> str:
    time.sleep(0.001)  # stands for a query to a database
    return "platform" if path.startswith("/api") else "storefront"


def errors_by_team(requests: list[Request]) -> Counter[str]:
    return Counter(look_up_owner(request.path) for request in requests if request.status >= 500)


def main() -> None:
    requests = [parse(line) for line in read_log(50_000)]
    print(f"{len(requests)} requests from {count_visitors(requests)} visitors")
    for team, errors in errors_by_team(requests).most_common():
        print(f"{errors} errors for the {team} team")


if __name__ == "__main__":
    main()
