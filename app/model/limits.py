"""Bounds on what one upload may cost. The defaults sit above real use."""

from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 256 * GIB
    unpacked_bytes: int = 1024 * GIB
    compression_ratio: int = 1000
    files: int = 500_000
    archive_nesting: int = 3
    graph_bytes: int = 1 * GIB
    graph_text_bytes: int = 256 * MIB
    graph_nodes: int = 2_000_000
    decode_seconds: int = 3600
