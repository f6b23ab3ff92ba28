"""Whole, cut or damaged, a gzip file gives the bytes and the error that the standard library gives."""

import gzip
import io
import random
import zlib

import pytest

from npuscope.importer.fast_gzip import FastGzip

CONTENT = b"".join(b"%d," % number for number in random.Random(0).choices(range(1000), k=600_000))
PACKED = gzip.compress(CONTENT, 1)
FILES = {
    "whole": PACKED,
    "two members": PACKED + PACKED,
    "padded": PACKED + bytes(100),
    "followed by text": PACKED + b"the end",
    "cut early": PACKED[:900],
    "cut late": PACKED[:-2000],
    "cut in the checksum": PACKED[:-6],
    "wrong checksum": PACKED[:-8] + bytes(4) + PACKED[-4:],
    "garbled": PACKED[:10] + b"\xff" * 9 + PACKED[19:],
}


def read_all(content):
    found = b""
    try:
        content.read(512)
        content.seek(0)
        while block := content.read1(1 << 20):
            found += block
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        return found, repr(error)
    return found, None


@pytest.mark.parametrize("name", FILES)
def test_the_standard_librarys_result(name):
    assert read_all(FastGzip(io.BytesIO(FILES[name]))) == read_all(gzip.GzipFile(fileobj=io.BytesIO(FILES[name])))
