"""Real profiles, each decoded once."""

import csv
import functools
import tempfile
from pathlib import Path

from npuscope.importer.pipeline import TABLES, ingest
from npuscope.limits import Limits
from npuscope.storage.profile import Profile
from npuscope.storage.upload_files import list_paths
from tests.corpus import CORPUS


def decoded(*paths):
    with tempfile.TemporaryDirectory() as folder:
        ingest(list_paths(paths), Path(folder), Limits(), lambda stage, progress: stage(progress), lambda _: None)
        return Profile(Path(folder, TABLES))


@functools.cache
def sample(name):
    return decoded(CORPUS / name)


def expected(name):
    """The rows of a file of expected values, or none without the corpus. An empty rank or step is None."""
    path = CORPUS / "expected/step-time" / f"{name}.csv"
    rows = list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []
    return [{key: int(value) if value.isdigit() else value or None for key, value in row.items()} for row in rows]


def rows(selection):
    return selection.items(selection.rows(None))
