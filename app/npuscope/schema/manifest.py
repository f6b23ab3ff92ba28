"""What a stored profile holds besides its tables."""

from typing import Any

from msgspec import Struct

from npuscope.schema.report import Report

FORMAT_VERSION = 2
"""Raise it when the tables, or what a decoder puts in them, change. Older tables are then rebuilt from the upload."""


class Manifest(Struct):
    origin_ns: int | None
    duration_ns: int | None
    report: Report
    summary: dict[str, Any]
    """What a list of profiles shows without opening their tables."""
