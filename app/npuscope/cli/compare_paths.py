"""Compares two runs on this machine, with no server."""

import tempfile
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from npuscope.errors import BadInput
from npuscope.importer.pipeline import ingest
from npuscope.limits import Limits
from npuscope.schema.json_values import Row
from npuscope.services.compare import CompareOptions, compare
from npuscope.services.paging import PageQuery
from npuscope.storage.profile import Profile
from npuscope.storage.upload_files import list_paths


def compare_paths(base: Path, candidate: Path, fail_over: float | None, limits: Limits) -> Row:
    with tempfile.TemporaryDirectory(prefix="npuscope-") as folder:
        old, new = _read(base, Path(folder, "base"), limits), _read(candidate, Path(folder, "candidate"), limits)
        return compare(old, new, CompareOptions(fail_over=fail_over)).page(PageQuery(limit=10_000))


def _read(path: Path, scratch: Path, limits: Limits) -> Profile:
    """No failure may escape as a traceback, whose exit code would read as a regression."""
    try:
        scratch.mkdir()
        manifest = ingest(list_paths([path]), scratch, scratch / "tables", limits, lambda _: None)
    except (BadInput, OSError, MemoryError, BrokenProcessPool) as error:
        raise BadInput(f"Cannot read {path}. {str(error) or 'There is not enough memory.'}") from error
    if not manifest.counts["tasks"]:
        raise BadInput(f"{path} has no kernels, so there is nothing to compare. Check that the device was profiled.")
    return Profile(scratch / "tables")
