"""Small synthetic uploads."""

import io
import json
import random
import tarfile
import zipfile


def trace_bytes(slices=3, name="work"):
    events = [{"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": 10 * (n + 1), "dur": 5} for n in range(slices)]
    return json.dumps(events).encode()


def zip_bytes(members, compression=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tar_bytes(members, compression=""):
    """A member is its bytes, or the fields of a special one."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
            else:
                entry.type, entry.linkname = content
                archive.addfile(entry)
    return packed.getvalue()


def padded_trace(size, seed=0):
    """A trace of this size that decodes at once. Seeded white space fills it, so a misplaced byte shows."""
    spaces = random.Random(seed).randbytes(size - len(trace_bytes())).translate(b" \t\r\n" * 64)
    return trace_bytes()[:-1] + spaces + b"]"
