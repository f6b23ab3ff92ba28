"""Unpacks zip, tar and compressed files. Members are written under numbers, so their names cannot escape the folder."""

import bz2
import errno
import gzip
import itertools
import lzma
import posixpath
import re
import stat
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

from npuscope.decoders.ge.identify import identify as identify_graph
from npuscope.decoders.zip_members import member_blocks
from npuscope.errors import BadInput, LimitExceeded
from npuscope.importer.fast_gzip import FastGzip
from npuscope.importer.unread import could_hold_events
from npuscope.limits import MIB, Limits
from npuscope.schema.report import Report
from npuscope.schema.upload import UploadedFile
from npuscope.storage.upload_files import numbered_copy, relative_path

COMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": FastGzip,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
OTHER_ARCHIVES = {b"Rar!\x1a\x07": "RAR", b"7z\xbc\xaf\x27\x1c": "7z", b"\x28\xb5\x2f\xfd": "Zstandard"}
DAMAGE = (
    *(EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile, tarfile.TarError),
    *(NotImplementedError, RuntimeError, ValueError, OverflowError),  # zipfile: methods, passwords, names and offsets
)
_LINK = (
    "Links and special files are not followed. Pack the file itself, as `tar --dereference --hard-dereference` does."
)
UNCHECKED_BYTES = 256 * MIB  # the compression ratio is not checked below this size


def unpack(files: list[UploadedFile], folder: Path, limits: Limits, report: Report) -> list[UploadedFile]:
    """The files, with every archive replaced by its members."""
    folder.mkdir()
    unpacker = _Unpacker(folder, limits, report, files)
    found, seen = [], Counter[str]()
    for member in (member for file in files for member in unpacker.expand(file, depth=0)):
        seen[member.path] += 1
        found.append(replace(member, path=numbered_copy(member.path, seen[member.path])))
    return found


class _Unpacker:
    def __init__(self, folder: Path, limits: Limits, report: Report, files: list[UploadedFile]) -> None:
        self._folder, self._limits, self._report = folder, limits, report
        self._upload_bytes = sum(file.size for file in files)
        self._members, self._unpacked_bytes = len(files), 0
        self._numbers = itertools.count()

    def expand(self, file: UploadedFile, depth: int) -> Iterator[UploadedFile]:
        with file.location.open("rb") as packed:
            head = packed.read(512)
            packed.seek(0)
            if other := next((name for magic, name in OTHER_ARCHIVES.items() if head.startswith(magic)), None):
                reason = f"{other} archives are not read. Repack it as zip or tar.gz."
                self._report.skip(file.path, "archive", reason, is_loss=True)
                return
            is_zip = head.startswith((b"PK\x03\x04", b"PK\x05\x06"))
            opener = decompressor(head)
            if not (is_zip or opener or is_tar(head)) or (is_zip and identify_graph(file, head)):
                yield file
                return
            if depth >= self._limits.archive_nesting:
                reason = f"Archives nest more than {depth} deep here. Unpack it, or raise NPUSCOPE_MAX_ARCHIVE_NESTING."
                self._report.skip(file.path, "archive", reason, is_loss=True)
                return
            members: list[UploadedFile] = []
            self._report.use(file.path, "archive")
            listed = len(self._report.files)
            try:
                if is_zip:
                    self._read_zip(file, packed, members)
                else:
                    self._read_stream(file, packed, opener(packed) if opener else packed, members)
            except (*DAMAGE, OSError) as error:
                if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # the disk, not the archive
                    raise
                if not _earlier_bytes_are_sound(error):
                    members.clear()
                self._damaged(file.path, error, salvaged=bool(members))
            else:
                if not members and len(self._report.files) == listed:
                    self._report.skip(file.path, "archive", "The archive holds no files. Pack it again.", is_loss=True)
        for member in members:
            yield from self.expand(replace(member, size=member.location.stat().st_size), depth + 1)

    def _read_zip(self, file: UploadedFile, packed: IO[bytes], members: list[UploadedFile]) -> None:
        with zipfile.ZipFile(packed) as archive:
            entries = [entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))]
            self._check_count(self._members + len(entries))
            declared = sum(entry.file_size for entry in entries)
            check_unpacked_size(self._unpacked_bytes + declared, self._upload_bytes, self._limits)
            for entry in entries:
                path = self._member_path(file, entry.filename, is_file=not stat.S_ISLNK(entry.external_attr >> 16))
                if path and entry.flag_bits & 1:
                    reason = "It is encrypted. Repack the archive without a password."
                    self._report.skip(path, "unknown", reason, could_hold_events(path))
                elif path:
                    copied: list[UploadedFile] = []
                    try:
                        self._copy(member_blocks(archive, entry), path, copied, lambda: self._upload_bytes)
                        members += copied
                    except DAMAGE as error:
                        self._damaged(path, error, salvaged=False)

    def _read_stream(
        self, file: UploadedFile, packed: IO[bytes], content: IO[bytes], members: list[UploadedFile]
    ) -> None:
        # Comparing with the bytes read so far finds an archive bomb long before the whole upload's allowance is used.
        def consumed() -> int:
            return self._upload_bytes - max(min(file.size, self._upload_bytes) - packed.tell(), 0)

        head = content.read(512)
        content.seek(0)
        if not is_tar(head):
            self._copy(_blocks(content), unpacked_name(file.path), members, consumed)
            return
        with tarfile.open(fileobj=cast(IO[bytes], _ShortReads(content)), mode="r:") as archive:
            for entry in archive:
                check_unpacked_size(self._unpacked_bytes + entry.size, self._upload_bytes, self._limits)
                if entry.isdir():
                    self._count_member()
                elif member_path := self._member_path(file, entry.name, is_file=entry.isfile()):
                    self._copy(_blocks(archive.extractfile(entry)), member_path, members, consumed)
            self._forgive_inner_links(file, archive)
        # tarfile takes a cut or garbled header for the end. Reading on also reaches the compressor's checksum.
        if set(content.read(MIB)) != {0}:
            raise tarfile.ReadError("it has no proper end")

    def _forgive_inner_links(self, file: UploadedFile, archive: tarfile.TarFile) -> None:
        """A symbolic link to another member, such as `latest`, hides nothing."""
        names = {posixpath.normpath(entry.name) for entry in archive if entry.isfile() or entry.isdir()}
        for entry in archive:
            path = f"{file.path}/{posixpath.normpath(entry.name).lstrip('/')}"
            target = posixpath.normpath(posixpath.join(posixpath.dirname(entry.name), entry.linkname))
            if entry.issym() and target in names and path in self._report.files:
                self._report.skip(path, "link", "It is a link to another member of the archive.")

    def _member_path(self, archive: UploadedFile, name: str, *, is_file: bool) -> str | None:
        self._count_member()
        try:
            path = f"{archive.path}/{relative_path(name)}"
        except BadInput as error:
            self._report.skip(
                f"{archive.path}/{ascii(name)[1:-1][:200]}", "unknown", str(error), could_hold_events(name)
            )
            return None
        if not is_file:
            self._report.skip(path, "link", _LINK, could_hold_events(path))
        return path if is_file else None

    def _copy(
        self, blocks: Iterator[bytes], path: str, members: list[UploadedFile], consumed: Callable[[], int]
    ) -> None:
        """The member is listed first, so that what arrives before a cut is kept."""
        location = self._folder / str(next(self._numbers))
        members.append(UploadedFile(path, location, 0))
        with location.open("wb") as unpacked:
            for block in blocks:
                self._unpacked_bytes += len(block)
                check_unpacked_size(self._unpacked_bytes, consumed(), self._limits)
                unpacked.write(block)

    def _damaged(self, path: str, error: Exception, *, salvaged: bool) -> None:
        cause = f"The archive is damaged or cut short ({error})."
        if salvaged:
            self._report.note("damaged-archive", file=path, cause=cause)
        else:
            self._report.skip(path, "archive", f"{cause} Pack and send it again.")
            self._report.note("unreadable-file", severity="error", cause=f"{path}: {cause}")

    def _count_member(self) -> None:
        self._members += 1
        self._check_count(self._members)

    def _check_count(self, members: int) -> None:
        if members > self._limits.files:
            raise LimitExceeded(f"The upload unpacks to more than {self._limits.files:,} files (NPUSCOPE_MAX_FILES).")


def check_unpacked_size(unpacked: int, packed: int, limits: Limits) -> None:
    if unpacked > limits.unpacked_bytes:
        raise LimitExceeded(
            f"The upload unpacks to more than {limits.unpacked_bytes:,} bytes (NPUSCOPE_MAX_UNPACKED_BYTES)."
        )
    if unpacked > UNCHECKED_BYTES + packed * limits.compression_ratio:
        raise LimitExceeded(
            f"The upload unpacks to more than {limits.compression_ratio} times its size, as an archive bomb would. "
            "Send it unpacked, or raise NPUSCOPE_MAX_COMPRESSION_RATIO."
        )


def decompressor(head: bytes) -> Callable[[IO[bytes]], Any] | None:
    return next((opener for magic, opener in COMPRESSORS.items() if head.startswith(magic)), None)


def unpacked_name(path: str) -> str:
    return re.sub(r"\.(gz|gzip|bz2|xz)$", "", path, flags=re.IGNORECASE)


class _ShortReads:
    """tarfile reads an extended header in one piece, whatever length it claims."""

    def __init__(self, content: IO[bytes]) -> None:
        self._content = content
        self.seek, self.tell, self.seekable = content.seek, content.tell, content.seekable

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MIB:
            raise tarfile.ReadError("a header claims an impossible length")
        return self._content.read(size)


def _blocks(content: Any) -> Iterator[bytes]:
    return iter(lambda: content.read1(MIB), b"")


def _earlier_bytes_are_sound(error: Exception) -> bool:
    """True after a cut or extra bytes at the end. After a failed checksum, any byte may be wrong."""
    return isinstance(error, EOFError | tarfile.ReadError) or str(error).startswith("Not a gzipped file")


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"
