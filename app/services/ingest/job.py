"""What the server hands to a worker process. Neither has to import the other's libraries for it."""

from pathlib import Path
from typing import Any

from app.decoders.listing import list_files
from app.model.limits import Limits
from app.services.ingest.isolation import Progress


def decode_upload(upload: Path, scratch: Path, limits: Limits, progress: Progress) -> dict[str, Any]:
    from app.services.ingest.pipeline import ingest

    return ingest(list_files(upload), scratch, scratch / "tables", limits, progress).summary()
