"""Structured logs: JSON lines for machines, and the same fields as text for a terminal."""

import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {key: value for key, value in vars(record).items() if key not in STANDARD_FIELDS}
        fields |= {"request_id": current} if (current := request_id.get()) else {}
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        time, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        if self._as_json:
            head = {"time": time, "level": level, "message": record.getMessage()}
            return orjson.dumps(head | fields | ({"trace": trace} if trace else {}), default=str).decode()
        # repr keeps users' text from moving the cursor or starting a line.
        pairs = " ".join(f"{key}={value!r}" for key, value in fields.items())
        return f"{time.astimezone():%H:%M:%S} {level:7} {record.getMessage()} {pairs}\n{trace}".rstrip()


def configure_logs(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(log_format == "json" or (log_format == "auto" and not sys.stderr.isatty())))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("npuscope").setLevel(logging.INFO)
