"""Changes an upload while keeping enough of its structure for the change to reach the code behind the parser."""

import gzip
import io
import json
import lzma
import pickle
import pickletools
import re
import sqlite3
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from random import Random
from typing import Any

from npuscope.decoders.ge import om
from npuscope.decoders.ge.identify import OM_MAGIC
from npuscope.decoders.ge.wire import varint
from scripts.fuzzing.harness import Upload, pack, unpack
from tests.synthetic.snapshots import PlainUnpickler

LARGEST_FILE = 1 << 19
INTEGERS = [0, 1, 2, 3, -1, -2, 32, 255, 512, 65535, 10**9, 10**15, 10**18, -(2**31), -(2**62), -(2**63)]
INTEGERS += [2**bits + step for bits in (15, 31, 32, 53, 62, 63, 64) for step in (-1, 0, 1)]
TEXTS = ["", " ", "N/A", "nan", "inf", "-", ".", "1e400", "1e18", "0x10", "-0.0001", "9" * 40, "9" * 5000, "1,2;;x"]
TEXTS += ["\0", "²", "٣", "名", '"', "\\", "\n", ":", "a:-1", "../a", "9223372036854775.807", "-9223372036854775.808"]
_JSON_VALUES: list[Any] = [None, True, False, 0.5, -1e308, 1e18, [], {}, [[]], [None], [-1], ["a"], {"a": {}}, "\ud800"]
_TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"|-?[0-9.]+|[^\s,:;{}\[\]"]+')
_NOT_THAT_FORMAT = (ValueError, LookupError, EOFError, OSError, RuntimeError, OverflowError, struct.error, zlib.error)


class Mutator:
    def __init__(self, seed: int, blindly: Callable[[bytes], bytes] | None = None) -> None:
        """`blindly` is the fuzzer's own mutator, which has seen the constants that the code compares with."""
        self._random, self._blindly = Random(seed), blindly
        self._pick = self._random.choice

    def upload(self, upload: Upload) -> Upload:
        upload = dict(upload)
        for _ in range(self._pick((1, 1, 2, 3, 1 + len(upload) // 4))):
            path = self._pick(list(upload))
            if len(upload) > 1 and self._chance(0.08):
                del upload[path]
            else:
                upload[path] = self._file(upload[path])[:LARGEST_FILE]
        return upload

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _file(self, data: bytes) -> bytes:
        if data and self._chance(0.85):
            with suppress(*_NOT_THAT_FORMAT, sqlite3.Error, zipfile.BadZipFile, lzma.LZMAError, MemoryError):
                return self._by_format(data)
        return self._bytes(data)

    def _by_format(self, data: bytes) -> bytes:
        if data.startswith(b"SQLite"):
            for _ in range(self._pick((1, 3, 8))):  # reading one is slow, and its tables fail independently
                data = self._database(data)
            return data
        if data.startswith(b"\x80") and self._chance(0.8):
            return self._pickle(data)
        if data.startswith(OM_MAGIC):
            return self._om(data)
        if data.startswith(b"\n"):
            return self._protobuf(data)
        if data.startswith(b"PK") and self._chance(0.5):
            return pack(self.upload(unpack(data)), self._pick((zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)))
        if data.startswith(b"\x1f\x8b"):
            return gzip.compress(self._file(gzip.decompress(data)), mtime=0)
        if data[257:262] == b"ustar":
            return self._tar(data)
        if data.startswith((b"{", b"[")) and self._chance(0.8):
            return self._json(data)
        return self._bytes(data) if b"\0" in data[:256] else self._text(data)

    def _bytes(self, data: bytes) -> bytes:
        if self._blindly and self._chance(0.3):
            return self._blindly(data)
        changed = bytearray(data)
        for _ in range(self._pick((1, 1, 2, 4, 8, 16))):
            width, length = self._pick((1, 2, 4, 4, 8, 8)), self._pick((1, 8, 32, 64, 128, 256))
            at, other = (self._random.randrange(len(changed) + 1) // width * width for _ in range(2))
            match self._random.randrange(16):
                case 0:
                    del changed[at:]
                case 1:
                    del changed[at // length * length : at // length * length + length]
                case 2:
                    changed[at // length * length : at // length * length] = changed[other // length * length :][
                        :length
                    ]
                case 3 | 4:
                    changed[at : at + width] = changed[other : other + width]
                case 5 | 6:
                    changed[at : at + width] = self._random.randbytes(width)
                case 7 | 8 | 9:  # the same field of every record
                    stride = self._pick((24, 32, 40, 64, 128, 256))
                    value = (self._pick(INTEGERS) % 256**width).to_bytes(width, "little")
                    for start in range(at % stride, len(changed) - width + 1, stride):
                        changed[start : start + width] = value
                case _:
                    number = self._integer(int.from_bytes(changed[at : at + width], "little"))
                    changed[at : at + width] = (number % 256**width).to_bytes(width, "little")
        return bytes(changed)

    def _integer(self, old: int) -> int:
        return self._pick(INTEGERS) if self._chance(0.7) else self._pick((old + 1, old - 1, -old, old * 2, old + 512))

    def _reorder(self, items: list[Any], at: int) -> None:
        """Drops, repeats or moves one item."""
        item = items[at] if self._chance(0.4) else items.pop(at)
        if self._chance(0.6):
            items.insert(self._pick((at, self._random.randint(0, len(items)))), item)

    def _text(self, data: bytes) -> bytes:
        if self._chance(0.2):
            lines = data.splitlines(keepends=True)
            self._reorder(lines, self._random.randrange(len(lines)))
            return b"".join(lines)
        tokens = list(_TOKEN.finditer(data))
        token = self._pick(tokens)
        new = self._pick(tokens)[0] if self._chance(0.3) else str(self._pick(INTEGERS + TEXTS)).encode()
        if token[0].startswith(b'"') and not new.startswith(b'"'):
            new = b'"%s"' % new
        if self._chance(0.15):
            return data.replace(token[0], new)
        return data[: token.start()] + new + data[token.end() :]

    def _json(self, data: bytes) -> bytes:
        return json.dumps(self._document(json.loads(data))).encode()

    def _pickle(self, data: bytes) -> bytes:
        # An earlier change may have left a memo index for which Python's loader would take gigabytes.
        indexes = [index or 0 for opcode, index, _ in pickletools.genops(data) if opcode.name == "LONG_BINPUT"]
        if max(indexes, default=0) > len(data):
            raise ValueError
        with suppress(pickle.UnpicklingError, TypeError, AttributeError):
            return pickle.dumps(self._document(PlainUnpickler(io.BytesIO(data)).load()), self._pick((2, 4)))
        raise ValueError

    def _document(self, document: Any) -> Any:
        places = list(_places(document))
        holder, key = self._pick(places)
        old, move = holder[key], self._random.randrange(10)
        if move < 2 and isinstance(holder, list):
            self._reorder(holder, key)
        elif move < 2:
            del holder[key]
        elif move < 5:
            alike = [other[name] for other, name in places if name == key or type(other[name]) is type(old)]
            holder[key] = json.loads(json.dumps(self._pick(alike)))
        elif move < 8 and isinstance(old, int | float):
            holder[key] = self._integer(int(old))
        elif move < 8 and isinstance(old, str):
            holder[key] = str(self._pick(INTEGERS + TEXTS)) if self._chance(0.6) else self._words(old)
        else:
            holder[key] = self._pick([*_JSON_VALUES, *INTEGERS[:8], *TEXTS[:4]])
        return document

    def _words(self, old: str) -> str:
        return self._text(old.encode(errors="replace") + b" a").removesuffix(b" a").decode(errors="replace")

    def _protobuf(self, data: bytes) -> bytes:
        """Lengths around the change are kept true."""
        fields = list(_fields(data))
        weights = [len(value) + 8 if isinstance(value, bytes) else 24 for _, value in fields]
        (at,) = self._random.choices(range(len(fields)), weights)
        tag, value = fields[at]
        if self._chance(0.06):
            self._reorder(fields, at)
        elif self._chance(0.02):
            fields[at] = self._random.randrange(1, 36) << 3 | tag & 7, value
        elif isinstance(value, int):
            fields[at] = tag, self._integer(value)
        else:
            fields[at] = tag, self._field(value) if tag & 7 == 2 else self._random.randbytes(4)
        return b"".join(
            varint(tag) + (varint(value) if isinstance(value, int) else varint(len(value)) * (tag & 7 == 2) + value)
            for tag, value in fields
        )

    def _field(self, value: bytes) -> bytes:
        if re.fullmatch(rb"[ -~]{2,}", value):
            return self._words(value.decode()).encode() if self._chance(0.8) else self._bytes(value)
        with suppress(*_NOT_THAT_FORMAT):
            return self._protobuf(value)
        packed = re.findall(rb"[\x80-\xff]*[\x00-\x7f]", value)
        at = self._random.randint(0, len(packed))
        packed[at : at + self._pick((0, 1, 1, 1))] = [varint(self._pick(INTEGERS))] * self._pick((0, 1, 1, 1))
        return b"".join(packed)

    def _om(self, data: bytes) -> bytes:
        """Changes the partition tables, or else the graph in a file that holds nothing else."""
        start = om.HEADER.size + om.WIDE_COUNT.size + 2 * om.WIDE_ENTRY.size
        if self._chance(0.3):
            return self._bytes(data[:start]).ljust(start, b"\0")[:start] + data[start:]
        graph = self._protobuf(data[start:])
        header = [*om.HEADER.unpack_from(data)[:-1], start - om.HEADER.size + len(graph)]
        table = data[om.HEADER.size : start - om.WIDE_ENTRY.size] + om.WIDE_ENTRY.pack(om.MODEL_DEF, 0, len(graph))
        return om.HEADER.pack(*header) + table + graph

    def _tar(self, data: bytes) -> bytes:
        """Changes one header, and mends its checksum."""
        at = self._pick([at for at in range(0, len(data), 512) if data[at + 257 : at + 262] == b"ustar"])
        header = bytearray(data[at : at + 512])
        if self._chance(0.3):
            header[124:136] = tarfile.itn(self._pick(INTEGERS), 12, tarfile.GNU_FORMAT)  # type: ignore[attr-defined]
        elif self._chance(0.3):
            header[156] = self._pick(b"0123567LKSxgX")
        elif self._chance(0.5):
            header = bytearray(self._bytes(bytes(header)).ljust(512, b"\0")[:512])
        else:
            body = self._text(data[at + 512 : at + 1024].rstrip(b"\0")).ljust(512, b"\0")[:512]
            return data[: at + 512] + body + data[at + 1024 :]
        header[148:156] = b" " * 8
        header[148:155] = b"%06o\0" % sum(header)
        return data[:at] + header + data[at + 512 :]

    def _database(self, data: bytes) -> bytes:
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
            database.deserialize(data)
            (table,) = self._pick(database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall())
            columns = [row[1] for row in database.execute(f'PRAGMA table_info("{table}")')]
            column, other = self._pick(columns), self._pick(columns)
            every = self._pick((1, 2, 7, 50))
            rows = f"rowid % {every} = {min(1, every - 1)}"
            value = self._pick([*(n for n in INTEGERS if n < 2**63), *TEXTS, *[None] * 8, 0.5, 1e300, b"\xff"])
            update = f'UPDATE "{table}" SET "{column}" = {{}} WHERE {rows}'
            statement = self._pick(
                [update.format("?")] * 10
                + [update.format(change) for change in (f'"{other}"', f'-"{column}"', "CAST(x'ff' AS TEXT)", "rowid")]
                + [
                    f'DELETE FROM "{table}" WHERE {rows}',
                    f'INSERT INTO "{table}" SELECT * FROM "{table}" WHERE {rows}',
                    f'ALTER TABLE "{table}" DROP COLUMN "{column}"',
                    f'DROP TABLE "{table}"',
                ]
            )
            database.execute(statement, [value] * statement.count("?"))
            return database.serialize()


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    """Each container in a JSON document, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    stream = io.BytesIO(data)

    def number() -> int:
        value = shift = 0
        while (byte := stream.read(1)[0]) & 0x80:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | byte << shift

    while stream.tell() < len(data):
        tag = number()
        if tag < 8 or tag & 7 not in (0, 2, 5):
            raise ValueError
        length = 4 if tag & 7 == 5 else number()
        if tag & 7 and length > len(data) - stream.tell():
            raise ValueError
        yield tag, stream.read(length) if tag & 7 else length
