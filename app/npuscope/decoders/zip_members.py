"""Reads a member of a zip in bounded memory, whatever size it claims."""

import lzma
import zipfile
from collections.abc import Iterator
from typing import Any

from npuscope.limits import MIB

# zipfile bounds what it inflates only for deflate. Other methods expand all that it reads, and bzip2 can turn some
# 40 bytes into 45 MB.
_SMALL_READS = {zipfile.ZIP_BZIP2: 64, zipfile.ZIP_LZMA: 4096}


def member_blocks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """Ends at the declared size. A member that holds more then fails its checksum."""
    member: Any
    with archive.open(entry) as member:
        member.MIN_READ_SIZE = size = _SMALL_READS.get(entry.compress_type, MIB)
        try:
            while block := member.read1(size):
                yield block
        except MemoryError:
            raise lzma.LZMAError("it asks for a dictionary larger than the memory") from None
