"""A large file is flushed while it arrives, and a failure to do so is never lost."""

import errno
from contextlib import closing

import pytest

from npuscope.limits import Limits
from npuscope.storage.flushing import BATCH_BYTES
from npuscope.storage.receiving import Receiver


def receive(folder, flush, sizes):
    with closing(Receiver(folder, Limits(), flush_early=flush)) as receiver:
        for name, size in sizes.items():
            receiver.start_file(name)
            receiver.write(bytes(size))
        receiver.finish()


def test_only_a_large_file_is_flushed_early(tmp_path):
    flushed = []
    receive(tmp_path, flushed.append, {"a": BATCH_BYTES - 1, "b": 1, "c": BATCH_BYTES})
    assert flushed == [tmp_path / "c"]


@pytest.mark.parametrize("sizes", [{"a": BATCH_BYTES}, {"a": BATCH_BYTES, "b": BATCH_BYTES}])
def test_a_failed_flush_fails_the_upload(tmp_path, sizes):
    errors = [OSError(errno.EIO, "The disk failed")]

    def flush(path):
        if errors:
            raise errors.pop()

    with pytest.raises(OSError, match="The disk failed"):
        receive(tmp_path, flush, sizes)
