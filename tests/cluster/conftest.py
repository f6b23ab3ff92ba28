import pytest

from tests.client import serving
from tests.cluster.rig import contents, send, write_run


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A synthetic run of several ranks."""
    return write_run(tmp_path_factory.mktemp("synthetic") / "run")


@pytest.fixture(scope="session")
def on_one_machine(run, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("data")) as client:
        return contents(client, send(client, run))
