"""What regions have measured."""

import json
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """One event in one region. A missing count is None."""

    name: str
    path: tuple[str, ...]
    """The regions that were open, from the outside, and last this one."""
    tid: int | None
    calls: int
    event: str
    inclusive: int | float | None
    exclusive: int | float | None
    """Without the regions inside it."""
    unit: str
    status: str
    """That of `inclusive`."""
    exclusive_status: str
    reason: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """The regions of this process. It prints as a table."""

    regions: list[Row]
    """By path, summed over threads."""
    totals: list[Row]
    """By name, summed over threads and paths."""
    threads: list[Row]
    """By thread and path."""
    elapsed_ns: int
    notes: list[str]
    json: str = field(repr=False)
    """What a JSON file would hold."""
    table: str = field(repr=False)

    def __str__(self) -> str:
        return self.table


def parse(text: str, table: str) -> Report:
    document = json.loads(text)

    def rows(regions: list[Any], tid: int | None = None) -> list[Row]:
        return [
            Row(
                name=each["name"],
                path=tuple(each["path"]),
                tid=tid,
                calls=each["calls"],
                event=event["event"],
                inclusive=count["inclusive"]["value"],
                exclusive=count["self"]["value"],
                unit=event["unit"],
                status=count["inclusive"]["status"],
                exclusive_status=count["self"]["status"],
                reason=event["reason"],
            )
            for each in regions
            for event, count in zip(document["events"], each["counts"], strict=True)
        ]

    return Report(
        regions=rows(document["regions"]),
        totals=rows(document["totals"]),
        threads=[row for thread in document["threads"] for row in rows(thread["regions"], thread["tid"])],
        elapsed_ns=document["elapsed_ns"],
        notes=document["notes"],
        json=text,
        table=table,
    )
