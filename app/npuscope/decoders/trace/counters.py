"""Counter events: each numeric member of an event's `args` is a sample of its own series."""

import re
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, numbers
from npuscope.columns.joins import distinct_rows
from npuscope.decoders.trace.members import Members, json_array, label
from npuscope.schema.rows import Track

_SELECTOR = "acc_id"
"""Chooses among the accelerators of "Acc PMU", and is not a value."""
_NUMBER = r"^-?\d+(\.\d*)?([eE][-+]?\d{1,3})?$"
_UNIT_IN_BRACKETS = re.compile(r"([^()]*)\(([^()]+)\)")
_BYTES_PER_UNIT = {"B": 1, "Byte": 1, "Bytes": 1, "bytes": 1, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30}
_BARE_UNITS = {*_BYTES_PER_UNIT, "MHz", "mV", "%"}
_OBJECTS = msgspec.json.Decoder(list[dict[str, msgspec.Raw]])


Series = tuple[int, str, str]
"""The code of a signature, a name, and a key of `args`."""


class Samples(NamedTuple):
    series: list[Series]
    code: Ints
    at: Ints
    value: NDArray[np.float64]


def read_samples(events: Members, rows: Ints, signatures: Ints, times: Ints) -> tuple[Samples, int]:
    """The samples, and how many events had none."""
    has_args = events.begins_with("args", "{", rows)
    coded = events.raw("args", rows[has_args]).dictionary_encode()
    owners, keys, texts = _flattened(coded.dictionary)
    is_selector = numbers(pc.equal(keys, _SELECTOR), False)
    selectors = texts.filter(is_selector).dictionary_encode()
    selector_of = np.zeros(len(coded.dictionary), np.int64)
    selector_of[owners[is_selector]] = numbers(selectors.indices) + 1
    values = numbers(pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, None).cast(pa.float64()), np.nan)
    is_value = (np.abs(values) <= 1 << 53) & ~is_selector
    keys, values, owners = keys.filter(is_value).dictionary_encode(), values[is_value], owners[is_value]

    args = numbers(coded.indices)
    per_args = np.bincount(owners, minlength=len(coded.dictionary))
    per_event = per_args[args]
    event = np.repeat(np.arange(len(args)), per_event)
    member = np.arange(len(event)) + (np.cumsum(per_args)[args] - np.cumsum(per_event))[event]

    source_codes, sources = events.combinations(("name", "id"), rows[has_args])
    key_labels, selector_labels = keys.dictionary.to_pylist(), [None, *selectors.dictionary.to_pylist()]
    parts = (signatures[has_args][event], source_codes[event], selector_of[args][event], numbers(keys.indices)[member])
    code, examples = distinct_rows(*parts)
    titles = [" ".join(filter(None, map(label, source))) for source in sources]
    series = [
        (signature, titles[source] + (f" {selector_labels[selector]}" if selector else ""), key_labels[key])
        for signature, source, selector, key in zip(*(part[examples].tolist() for part in parts), strict=True)
    ]
    return Samples(series, code, times[has_args][event], values[member]), len(rows) - int(np.count_nonzero(per_event))


def _flattened(objects: pa.Array) -> tuple[Ints, pa.Array, pa.Array]:
    """Every member of the objects: its object, its key, and its value without quotes."""
    decoded = _OBJECTS.decode(json_array(objects))
    owners = np.repeat(np.arange(len(decoded)), np.fromiter(map(len, decoded), np.int64, len(decoded)))
    keys = pa.array(list(chain.from_iterable(decoded)), pa.string())
    joined = b"\0".join(chain.from_iterable(map(dict.values, decoded)))
    texts = pc.split_pattern(pa.array([joined], pa.string()), "\0").values[: len(keys)]
    return owners, keys, pc.ascii_trim(texts, '"')


def counter_track(process: str, device_id: int | None, name: str, key: str) -> tuple[Track, int]:
    """The series' track, and the factor that takes its values to the track's unit."""
    quantity, unit = key, None
    if key in _BARE_UNITS:
        quantity, unit = "", key
    elif match := _UNIT_IN_BRACKETS.fullmatch(key):
        quantity, unit = match[1].strip(), match[2]
    if quantity != "value" and quantity not in name:
        name = f"{name} {quantity}".strip()
    if factor := _BYTES_PER_UNIT.get(unit or ""):
        return Track(process, name, "counter", device_id, "bytes"), factor
    return Track(process, name, "counter", device_id, unit), 1
