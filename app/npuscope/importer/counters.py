"""Gives each hardware counter one name and one unit, however databases and traces spell it."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from npuscope.columns.arrays import numbers, with_columns
from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.schema.rows import Track, track_with_role
from npuscope.schema.vocabulary import Role

_RATE = "bytes/s"
_MEGABYTE = 1 << 20
"""msprof multiplies a trace's MB/s by this to write a database's bytes/s."""


class _Counter(NamedTuple):
    name: str
    """Filled in from the groups of the pattern. Only `{event}` keeps its letter case."""
    unit: str | None = None
    factor: int = 1


_MEMORY = re.compile(r"NPU MEM: (APP|Device)/(Memory|DDR|HBM)")
_N, _WAY = r"(?P<n>\d+)", "(?P<way>read|write)"
_COUNTERS = {
    "AI Core Freq: AI Core Freq(?: freq)?": _Counter("AI Core Freq", "MHz"),
    f"AI Core Freq: AI Core Freq (?:Die )?{_N}(?: freq)?": _Counter("AI Core Freq Die {n}", "MHz"),
    f"HBM: HBM {_N}[ /]{_WAY}(?: bandwidth)?": _Counter("HBM {n} {way} bandwidth", _RATE),
    f"DDR: DDR[ /]{_WAY}": _Counter("DDR {way} bandwidth", _RATE),
    # A trace holds a fraction under the label "%".
    f"LLC: LLC {_N} {_WAY}/Hit Rate": _Counter("LLC {n} {way} hit rate", "%", 100),
    f"LLC: LLC {_N} {_WAY} hitRate": _Counter("LLC {n} {way} hit rate", "%"),
    f"LLC: LLC {_N} {_WAY}[ /]throughput": _Counter("LLC {n} {way} throughput", _RATE),
    f"QoS: QoS {_N} QoS (?P<event>.+) bandwidth": _Counter("QoS {event} die {n} bandwidth", _RATE),
    f"QoS: QoS (?P<event>.+) die {_N}": _Counter("QoS {event} die {n} bandwidth", _RATE),
    "QoS: (?:QoS )+(?P<event>.+?)(?: bandwidth)?": _Counter("QoS {event} bandwidth", _RATE),
    "HCCS: (?:HCCS )?(?P<way>[tr]x)(?:Throughput)?": _Counter("HCCS {way} throughput", _RATE),
    f"Acc PMU: Acc PMU {_N} {_WAY}BwLevel": _Counter("Acc PMU {n} {way} bandwidth level"),
    f"Acc PMU: {_WAY}_band_?width {_N}": _Counter("Acc PMU {n} {way} bandwidth level"),
    f"Acc PMU: Acc PMU {_N} {_WAY}OstLevel": _Counter("Acc PMU {n} {way} outstanding level"),
    f"Acc PMU: {_WAY}_ost {_N}": _Counter("Acc PMU {n} {way} outstanding level"),
    "Stars Soc Info: (?:Stars Soc Info )?L2 ?Buffer ?Bw ?Level": _Counter("L2 buffer bandwidth level"),
    "Stars Soc Info: (?:Stars Soc Info )?Mata ?Bw ?Level": _Counter("Mata bandwidth level"),
}
"""By a heading and a name, as the decoders give them. The first pattern that fits wins."""


def named_counters(part: Part) -> tuple[list[Track], pa.Table]:
    """The part's tracks and samples, with our names and units."""
    named = [_named(track) if track.kind == "counter" else (track, 1) for track in part.tracks]
    tracks, factors = [track for track, _ in named], np.array([factor for _, factor in named])
    if (factors == 1).all():
        return tracks, part.counters
    values = numbers(part.counters["value"]) * factors[numbers(part.counters["track"])]
    return tracks, tables.build(tables.COUNTERS, with_columns(part.counters, value=values))


def _named(track: Track) -> tuple[Track, int]:
    """The track, and the factor that takes its values to its new unit."""
    spelled = f"{track.process}: {track.name}"
    if track.unit == "bytes" and (memory := _MEMORY.fullmatch(spelled)):
        scope, role = ("Process", Role.PROCESS_MEMORY) if memory[1] == "APP" else ("Device", Role.DEVICE_MEMORY)
        name, role = (scope, role) if memory[2] == "Memory" else (f"{scope} {memory[2]}", Role.MEMORY_PART)
        return track_with_role(role, name, track.device_id), 1
    for pattern, counter in _COUNTERS.items():
        if found := re.fullmatch(pattern, spelled, re.IGNORECASE):
            words = {key: word if key == "event" else word.lower() for key, word in found.groupdict().items()}
            # Traces give every rate in MB/s, and do not always say so.
            factor = _MEGABYTE if counter.unit == _RATE and track.unit != _RATE else counter.factor
            return replace(track, name=counter.name.format(**words), unit=counter.unit), factor
    return track, 1
