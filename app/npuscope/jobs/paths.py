"""Decodes files where they lie, with no server, and caches their tables.

Arrow is imported only once the decoder has been started, so that both processes load their libraries at once.
"""

from __future__ import annotations

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from npuscope.errors import BadInput, CannotStart, DiskFull, Unavailable, WorkerCrashed
from npuscope.jobs.kept_decoder import decode_in_child
from npuscope.limits import Limits
from npuscope.schema.upload import UploadedFile
from npuscope.settings import LocalSettings
from npuscope.storage.data_folder import TABLES, naming_a_full_disk
from npuscope.storage.table_cache import KEY_LENGTH, cache_entry, trim
from npuscope.storage.upload_files import list_paths

if TYPE_CHECKING:
    from npuscope.storage.profile import Profile

_PACKAGE = Path(__file__).parents[1]


@contextmanager
def decoded_paths(
    paths: Sequence[Path], settings: LocalSettings, progress: Callable[[float], None]
) -> Iterator[tuple[Profile, list[UploadedFile]]]:
    """The profile and the files behind it. Its tables stay in the cache at least until the block ends."""
    cache = settings.cache_dir.expanduser().absolute() / TABLES
    try:
        for path in paths:
            path.stat()
        files = [file for file in list_paths(paths) if not file.location.is_relative_to(cache)]
        code_stamp = _stamp(sorted(_PACKAGE.rglob("*.py"), key=str))
        key = _key(files, settings.max, code_stamp)
    except OSError as error:
        raise BadInput(f"Cannot read {error.filename}: {error.strerror}.") from None
    if not files:
        raise BadInput("There are no files to read: the folder is empty.")
    if not (cache / key / TABLES).exists():
        _require_temporary_folder()
        trim(cache, settings.cache_bytes)  # A killed attempt may have left an unpacked archive in this very entry.
    with cache_entry(cache, key, settings.cache_bytes) as entry:
        if not (entry / TABLES).exists() or (profile := _sound_profile(entry)) is None:
            build = partial(_build, files, entry, settings.max, code_stamp, progress)
            try:
                build()
            except DiskFull:  # The cache itself may hold the room that is needed.
                if not trim(entry.parent, 0):
                    raise
                build()
            if (profile := _sound_profile(entry)) is None:
                raise Unavailable(f"The tables in {entry} were removed or damaged as they were written. Try again.")
            trim(cache, settings.cache_bytes)
        yield profile, files


def _require_temporary_folder() -> None:
    try:
        tempfile.gettempdir()
    except FileNotFoundError:
        raise CannotStart("No temporary folder can be written. Set TMPDIR to a folder that has room.") from None


def _sound_profile(entry: Path) -> Profile | None:
    from npuscope.storage.profile import Profile
    from npuscope.storage.table_files import StaleTables

    with suppress(StaleTables):
        return Profile(entry / TABLES, verify=True)
    return None


def _key(files: list[UploadedFile], limits: Limits, code_stamp: str) -> str:
    """Changes with any of the files, with the limits, and with the code that decodes them."""
    bounds = [bound for name, bound in vars(limits).items() if not name.startswith("sql_")]
    inputs = bounds, [file.path for file in files], _stamp([file.location for file in files]), code_stamp
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:KEY_LENGTH]


def _stamp(paths: list[Path]) -> str:
    return repr([(one.st_ino, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in map(Path.stat, paths)])


def _build(
    files: list[UploadedFile], entry: Path, limits: Limits, code_stamp: str, progress: Callable[[float], None]
) -> None:
    shutil.rmtree(entry / TABLES, ignore_errors=True)
    try:
        with naming_a_full_disk(), tempfile.TemporaryDirectory(dir=entry, ignore_cleanup_errors=True) as scratch:
            built = decode_in_child(files, Path(scratch), limits, code_stamp, progress)
            with suppress(OSError):  # another process has decoded the same files meanwhile
                built.rename(entry / TABLES)
    except DiskFull:
        raise DiskFull(f"The disk of {entry.parent} is full. Free space, or set NPUSCOPE_CACHE_DIR.") from None
    except WorkerCrashed as error:
        raise WorkerCrashed(f"The decoder crashed: {error}.") from None
