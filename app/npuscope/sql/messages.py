"""What passes between a process and its sandbox. Nothing is pickled, so the sandbox cannot make it run code."""

from typing import Literal

from msgspec import Struct

OUT_OF_MEMORY = "The query ran out of memory. Filter or group the rows earlier, or raise NPUSCOPE_MAX_SQL_BYTES."

FileFormat = Literal["csv", "parquet", "arrow"]
Format = Literal["json", FileFormat]


class Setup(Struct):
    folder: str
    stored: list[str]
    lists: list[str]
    threads: int
    memory_bytes: int
    seconds: int
    rows: int


class Request(Struct):
    query: str
    format: Format
    limit: int | None


class Reply(Struct):
    """A `result` is followed by its bytes. A `list` is a request for the table that `text` names."""

    kind: Literal["result", "list", "mistake", "limit", "stale", "crash"]
    text: str = ""
