"""Names the track of a counter's series, and finds its unit."""

import re

from npuscope.schema.rows import Track

_UNIT_IN_BRACKETS = re.compile(r"([^()]*)\(([^()]+)\)")
_BYTES_PER_UNIT = {"B": 1, "Byte": 1, "Bytes": 1, "bytes": 1, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30}
_BARE_UNITS = {*_BYTES_PER_UNIT, "MHz", "mV", "%"}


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
