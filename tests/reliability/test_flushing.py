"""An upload is flushed while it arrives, and a failure to do so is never lost."""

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


def test_files_are_flushed_once_they_fill_a_batch(tmp_path):
    batches = []
    receive(tmp_path, batches.append, {"a": 1, "b": BATCH_BYTES, "c": 1})
    assert batches == [[tmp_path / "a", tmp_path / "b"]]


@pytest.mark.parametrize("sizes", [{"a": BATCH_BYTES}, {"a": BATCH_BYTES, "b": BATCH_BYTES}])
def test_a_failed_flush_fails_the_upload(tmp_path, sizes):
    errors = [OSError(errno.EIO, "The disk failed")]

    def flush(paths):
        if errors:
            raise errors.pop()

    with pytest.raises(OSError, match="The disk failed"):
        receive(tmp_path, flush, sizes)
