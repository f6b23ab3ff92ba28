"""The sampled hardware counters of an exported database."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import within
from npuscope.decoders.database.labels import Labels
from npuscope.decoders.database.memory import event_types
from npuscope.decoders.database.sqlite import Columns, Database
from npuscope.decoders.fields import device_ids
from npuscope.decoders.memory_rows import counters
from npuscope.schema.part import Part
from npuscope.schema.rows import Track

_RATE = "bytes/s"


class _Sampled(NamedTuple):
    process: str
    values: dict[str, str | None]
    """Columns, with their units."""
    unit_column: str | None = None
    """The number of the hardware unit that was sampled. A chip with one die writes -1 for it."""
    label_column: str | None = None
    """The id of a text such as `read`."""


_LEVELS = ("readBwLevel", "writeBwLevel", "readOstLevel", "writeOstLevel")
_SAMPLED = {
    "AICORE_FREQ": _Sampled("AI Core Freq", {"freq": "MHz"}, "dieId"),
    "HBM": _Sampled("HBM", {"bandwidth": _RATE}, "hbmId", "type"),
    "DDR": _Sampled("DDR", {"read": _RATE, "write": _RATE}),
    "LLC": _Sampled("LLC", {"hitRate": "%", "throughput": _RATE}, "llcId", "mode"),
    "QOS": _Sampled("QoS", {"bandwidth": _RATE}, "dieId", "eventName"),
    "HCCS": _Sampled("HCCS", {"txThroughput": _RATE, "rxThroughput": _RATE}),
    "ACC_PMU": _Sampled("Acc PMU", dict.fromkeys(_LEVELS), "accId"),
    "SOC_BANDWIDTH_LEVEL": _Sampled("Stars Soc Info", dict.fromkeys(("l2BufferBwLevel", "mataBwLevel"))),
}
TABLES: dict[str, Columns] = {
    table: {
        "timestampNs": "time",
        **dict.fromkeys(("deviceId", sampled.unit_column or "deviceId", sampled.label_column or "deviceId"), "integer"),
        **dict.fromkeys(sampled.values, "real"),
    }
    for table, sampled in _SAMPLED.items()
}


def read_counters(database: Database, labels: Labels) -> list[Part]:
    parts = []
    for table, sampled in _SAMPLED.items():
        rows = database.read(table)
        times, devices = rows["timestampNs"], device_ids(rows["deviceId"])
        words = []
        if sampled.unit_column:
            words.append(within(rows[sampled.unit_column]).cast(pa.string()))
        if sampled.label_column:
            words.append(event_types(rows[sampled.label_column], labels).cast(pa.string()))
        for column, unit in sampled.values.items() if len(times) else ():
            heading = pa.repeat(sampled.process, len(times))
            names = pc.binary_join_element_wise(heading, *words, column, " ", null_handling="skip")
            parts.append(counters(Track(sampled.process, "", unit=unit), names, devices, times, rows[column]))
    return parts
