"""What the server hands to a worker process. Neither has to import the other's libraries for it."""

from pathlib import Path
from typing import Any

from npuscope.jobs.isolation import Progress
from npuscope.limits import Limits
from npuscope.storage.upload_files import list_files


def decode_upload(upload: Path, scratch: Path, limits: Limits, progress: Progress) -> dict[str, Any]:
    from npuscope.importer.pipeline import ingest

    return ingest(list_files(upload), scratch, scratch / "tables", limits, progress).summary()
