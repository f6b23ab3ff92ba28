import pytest

from tests.synthetic.trace import write_trace


@pytest.fixture(scope="session")
def trace(tmp_path_factory):
    """The bytes of a synthetic trace large enough to be read by several processes, and its numbers of events."""
    path = tmp_path_factory.mktemp("trace") / "trace_view.json"
    counts = write_trace(path, 30_000_000)
    return path.read_bytes(), counts
