"""Searches, encodes and plans events. The fields are those of the command's JSON."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from . import _native

_Folder = str | os.PathLike[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """An event or a metric."""

    name: str
    kind: str
    pmu: str | None
    description: str
    deprecated: bool
    available: bool | None
    """Whether this user can count it. None if it was not tried."""
    reason: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Listing:
    """The events and metrics that a search found."""

    models: list[str]
    cpu_ids: list[str]
    events: list[Item]
    metrics: list[Item]
    notes: list[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Encoding:
    """The fields of `perf_event_attr` that an event decides, and what the driver makes of them."""

    pmu: str
    type: int | None
    """None where Linux picks it as it boots."""
    config: int
    config1: int
    config2: int
    config3: int
    config4: int
    bp_type: int
    exclude_user: bool
    exclude_kernel: bool
    exclude_hv: bool
    exclude_idle: bool
    exclude_host: bool
    exclude_guest: bool
    pinned: bool
    exclusive: bool
    precise_ip: int
    native: str | None
    counters: list[int] | None
    registers: dict[str, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class EncodedEvent:
    """What an event stands for, with an encoding for each PMU that has it."""

    event: str
    canonical: str
    description: str | None
    scale: float
    unit: str
    notes: list[str]
    encodings: list[Encoding]


@dataclass(frozen=True, slots=True, kw_only=True)
class Placed:
    """An event in a group, with its counter, such as `gp0` or `fixed1`."""

    event: str
    counter: str | None
    pmu: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PmuSize:
    """How many counters a PMU has."""

    name: str
    general: int
    fixed: int
    watchdog: bool
    guessed: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """The groups that would be opened. With more than one pass they take turns, and counts are estimates."""

    groups: list[list[Placed]]
    passes: int
    pmus: list[PmuSize]
    notes: list[str]


def list_events(
    *words: str, all: bool = False, model: str | None = None, machine: _Folder | None = None
) -> Listing:
    """Finds the events and metrics that have all of `words`, as `pmuon list` does.

    Any word, or `all`, adds libpfm's names and the tracepoints.
    """
    found = json.loads(_native.list(words, all, (model, machine)))
    return Listing(**found | {key: [Item(**item) for item in found[key]] for key in ("events", "metrics")})


def encode(
    events: str | Iterable[str], *, model: str | None = None, machine: _Folder | None = None
) -> list[EncodedEvent]:
    """Gives the attributes and register values that events stand for, as `pmuon encode` does."""
    found = json.loads(_native.encode(events, (model, machine)))["events"]
    return [
        EncodedEvent(**event | {"encodings": [_encoding(each) for each in event["encodings"]]})
        for event in found
    ]


def _encoding(fields: dict[str, Any]) -> Encoding:
    fields |= {name: int(code, 16) for name, code in fields.items() if name.startswith("config")}
    fields["registers"] = {register["name"]: int(register["value"], 16) for register in fields["registers"]}
    return Encoding(**fields)


def plan(
    events: str | Iterable[str] = (),
    *,
    metrics: str | Iterable[str] = (),
    model: str | None = None,
    machine: _Folder | None = None,
) -> Plan:
    """Shows how events would be grouped and which counter each would get, as `pmuon plan` does."""
    found = json.loads(_native.plan(events, metrics, (model, machine)))
    groups = [[Placed(**member) for member in group] for group in found["groups"]]
    return Plan(**found | {"groups": groups, "pmus": [PmuSize(**pmu) for pmu in found["pmus"]]})
