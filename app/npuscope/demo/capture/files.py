"""The files of a synthetic capture: metadata, dictionaries and slices of records."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from npuscope.demo.capture import records
from npuscope.demo.capture.records import Layout, filled

ORIGIN_NS = 1_767_225_600 * 10**9
"""The Unix time at which every synthetic capture begins. Writers count nanoseconds from it."""

MONOTONIC_NS, HOST_TICK, DEVICE_TICK = 5 * 10**12, 7 * 10**11, 3 * 10**11
"""What the clocks read at that instant."""

HOST_MHZ, DEVICE_MHZ, CORE_MHZ, CUBE_CORES, VECTOR_CORES = 100, 50, 1800, 24, 48
PROCESS = 4100
SLICE_BYTES = 2 << 20

_HOST_ID = 64
"""The number by which the collector lists the host among devices."""

_SWITCHES = {
    "ai_core_profiling": "on",
    "ai_core_profiling_mode": "task-based",
    "ai_core_metrics": "PipeUtilizationExct",
    "ai_core_profiling_events": "0x416,0x417,0x9,0x302,0xc,0x303,0x54,0x55",
    "aiv_profiling": "on",
    "aiv_profiling_mode": "task-based",
    "aiv_metrics": "PipeUtilization",
    "aiv_profiling_events": "0x8,0xa,0x9,0xb,0xc,0xd,0x54,0x55",
    "profLevel": "l1",
    "app": "synthetic",
}


def host_ticks(ns: Any) -> Any:
    return HOST_TICK + ns // (1000 // HOST_MHZ)


def device_ticks(ns: Any) -> Any:
    return DEVICE_TICK + ns // (1000 // DEVICE_MHZ)


class CaptureFiles:
    """Writes one PROF folder. `close` adds what the collector writes last."""

    def __init__(self, folder: Path, rank: int | None = None, devices: Iterable[int] = (0,), chip: int = 5) -> None:
        self.folder, self.rank, self.devices, self.chip = folder, rank, tuple(devices), chip
        self.switches: dict[str, str] = dict(_SWITCHES)
        self.driver = records.DRIVER_WITH_FLIPS
        self._hashes: dict[str, int] = {}
        self._types: dict[tuple[int, str], int] = {}
        self._slices: defaultdict[str, int] = defaultdict(int)

    def hashes(self, names: Iterable[str]) -> NDArray[np.uint64]:
        return np.array([self.hash(name) for name in names], np.uint64)

    def hash(self, name: str) -> int:
        if name not in self._hashes:
            self._hashes[name] = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest())
        return self._hashes[name]

    def type(self, level: int, name: str) -> int:
        """The number of a type of call or task. Those of ACL calls lie in the family of aclnn."""
        return self._types.setdefault((level, name), len(self._types) + (5 << 16 if level == records.ACL_LEVEL else 0))

    def host(self, layout: Layout, length: int, /, *, static: bool = False, **fields: Any) -> None:
        header = {"magic": layout.magic, "level": records.NODE_LEVEL, "thread": PROCESS}
        self.write(layout.stream, filled(layout.dtype, length, **header | fields), static=static)

    def device(self, device: int, layout: Layout, length: int, /, **fields: Any) -> None:
        header = {} if layout.magic is None else {"magic": layout.magic}
        self.write(layout.stream, filled(layout.dtype, length, **header | fields), device)

    def write(self, stream: str, rows: NDArray[Any], device: int | None = None, static: bool = False) -> None:
        host_stem = f"host/data/{'unaging' if static else 'aging'}.{stream}"
        stem = host_stem if device is None else f"device_{device}/data/{stream}.{device}"
        per_slice = SLICE_BYTES // rows.itemsize
        for first in range(0, len(rows), per_slice):
            self._put(f"{stem}.slice_{self._slices[stem]}", rows[first : first + per_slice].view(np.uint8).tobytes())
            self._slices[stem] += 1

    def close(self, duration_ns: int = 10**9) -> None:
        hashes = "".join(f"{value}:{name}\n" for name, value in self._hashes.items())
        types = "".join(f"{level}_{value}:{name}\n" for (level, name), value in self._types.items())
        for stream, lines in ((records.HASH_DICTIONARY, hashes), (records.TYPE_DICTIONARY, types)):
            self._put(f"host/data/unaging.{stream}.slice_0", lines.encode())
        for device in (None, *self.devices):
            self._write_metadata(device, duration_ns)

    def _write_metadata(self, device: int | None, duration_ns: int) -> None:
        folder, suffix = ("host", "") if device is None else (f"device_{device}", f".{device}")
        device_info = {
            "id": device,
            "ai_core_num": CUBE_CORES,
            "aiv_num": VECTOR_CORES,
            "hwts_frequency": str(DEVICE_MHZ),
            "aic_frequency": str(CORE_MHZ),
            "aiv_frequency": str(CORE_MHZ),
        }
        info = {
            "jobInfo": "synthetic",
            "version": "1.0",
            "platform_version": str(self.chip),
            "drvVersion": self.driver,
            "pid": str(PROCESS),
            "pid_name": "synthetic",
            "rank_id": -1 if self.rank is None else self.rank,
            "devices": "" if device is None else str(device),
            "CPU": [{"Id": 0, "Frequency": str(HOST_MHZ)}],
            "DeviceInfo": [] if device is None else [device_info],
        }
        self._put(f"{folder}/info.json{suffix}", orjson.dumps(info))
        self._put(
            f"{folder}/sample.json",
            orjson.dumps(self.switches | {"devices": str(_HOST_ID if device is None else device)}),
        )
        for name, key, ns in (("start_info", "collectionTimeBegin", 0), ("end_info", "collectionTimeEnd", duration_ns)):
            instant = {key: str((ORIGIN_NS + ns) // 1000), "clockMonotonicRaw": str(MONOTONIC_NS + ns)}
            self._put(f"{folder}/{name}{suffix}", orjson.dumps(instant))
        heading = "[Host]" if device is None else f"[Device{device}]"
        anchor = f"clock_monotonic_raw: {MONOTONIC_NS}\ncntvct: "
        self._put(f"{folder}/host_start.log{suffix}", f"{heading}\n{anchor}{HOST_TICK}\ncntvct_diff: 0\n".encode())
        if device is not None:
            self._put(f"{folder}/dev_start.log{suffix}", f"{anchor}{DEVICE_TICK}\n".encode())

    def _put(self, path: str, content: bytes) -> None:
        location = self.folder / path
        location.parent.mkdir(parents=True, exist_ok=True)
        location.write_bytes(content)
