"""Bounds on what one upload or query may cost. The defaults are higher than real use needs."""

from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 256 * GIB
    upload_pause_seconds: int = 86_400
    """How long an unfinished upload is kept after its last byte."""
    unpacked_bytes: int = 1024 * GIB
    compression_ratio: int = 300
    files: int = 500_000
    archive_nesting: int = 3
    graph_bytes: int = 1 * GIB
    graph_text_bytes: int = 256 * MIB
    graph_nodes: int = 2_000_000
    decode_seconds: int = 3600
    decode_bytes: int | None = None
    """The memory of all workers together. None is most of the container's or the machine's."""
    queue_length: int = 1000
    send_wait_seconds: int = 60
    """How long a client may leave a reply unread."""
    timeline_cells: int = 4_000_000
    """Pixels times rows in one timeline reply."""
    sql_seconds: int = 60
    sql_bytes: int | None = None
    """The memory of one query. None is a quarter of the container's or the machine's."""
    sql_rows: int = 10_000_000
