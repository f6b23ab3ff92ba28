import pytest

import npuscope
from npuscope.demo.sample import write_demo
from tests.live import live_server

TOKEN, READ_TOKEN = "full-token-for-tests", "read-token-for-tests"


@pytest.fixture(scope="session")
def demo_files(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="session")
def local(demo_files):
    with npuscope.open(demo_files) as profile:
        yield profile


@pytest.fixture(scope="session")
def live(tmp_path_factory):
    variables = {"NPUSCOPE_TOKEN": TOKEN, "NPUSCOPE_READ_TOKEN": READ_TOKEN}
    with live_server(tmp_path_factory.mktemp("data"), env=variables) as process:
        yield process


@pytest.fixture(scope="session")
def server(live):
    with npuscope.connect(live.url, TOKEN) as connected:
        yield connected


@pytest.fixture(scope="session")
def remote(server, demo_files):
    return server.upload(demo_files)


@pytest.fixture(params=["local", "remote"])
def profile(request):
    return request.getfixturevalue(request.param)
