"""Writes a synthetic trace_view.json, as torch_npu exports it. Times are in microseconds from its start."""

from pathlib import Path
from typing import Any

import orjson

_HOST, _DEVICE = {"pid": 1, "tid": 1}, {"pid": 2, "tid": 2}
_ORIGIN_US = 1_767_225_600_000_000


class TorchTrace:
    def __init__(self) -> None:
        self.busy_until = 0
        self._events: list[dict[str, Any]] = [
            {"ph": "M", "name": "process_name", **_HOST, "args": {"name": "Python"}},
            {"ph": "M", "name": "process_name", **_DEVICE, "args": {"name": "Ascend Hardware"}},
            {"ph": "M", "name": "process_labels", **_DEVICE, "args": {"labels": "NPU 0"}},
            {"ph": "M", "name": "thread_name", **_DEVICE, "args": {"name": "Stream 2"}},
        ]

    def call(self, name: str, at: int, duration: int, category: str = "cpu_op", **fields: Any) -> None:
        place = {**_HOST, "ts": _ORIGIN_US + at, "dur": duration}
        self._events.append({"ph": "X", "cat": category, "name": name, **place, **fields})

    def launch(self, operator: str, at: int, host_us: int, kernel: str, device_us: int, **fields: Any) -> None:
        """An operator, and its kernel, which runs as soon as the device is free."""
        start = max(self.busy_until, at + host_us + 20)
        arrow = {"cat": "async_npu", "name": "torch_to_npu", "id": len(self._events)}
        on_device, self.busy_until = {**_DEVICE, "ts": _ORIGIN_US + start}, start + device_us
        self.call(operator, at, host_us, **fields)
        self._events += [
            {"ph": "X", "name": kernel, **on_device, "dur": device_us, "args": {"Task Type": "AI_CORE"}},
            {"ph": "s", **arrow, **_HOST, "ts": _ORIGIN_US + at, **fields},
            {"ph": "f", "bp": "e", **arrow, **on_device},
        ]

    def write(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "trace_view.json").write_bytes(orjson.dumps(self._events))
        return folder
