import os
from contextlib import ExitStack

import pytest

from tests.client import serving
from tests.cluster.services import Postgres, SeaweedFS
from tests.live import live_worker

# pytest's own filters end at its process. This reaches the servers, workers and commands that the tests start.
os.environ["PYTHONWARNINGS"] = "error"


def pytest_addoption(parser):
    parser.addoption("--update-snapshots", action="store_true", help="Rewrite the snapshots. Read their diff after.")
    parser.addoption("--cluster", action="store_true", help="Put `client` on PostgreSQL, an S3 server and a worker.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that starts a browser or a cluster's services is a long one."""
    for item in items:
        if item.path.parent.name in ("web", "cluster"):
            item.add_marker(pytest.mark.long)


@pytest.fixture(scope="session", autouse=True)
def own_table_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPUSCOPE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def postgres():
    with Postgres().running() as service:
        yield service


@pytest.fixture(scope="session")
def s3():
    """While it runs, the only AWS_* variables are its own, so no client can go anywhere else."""
    with SeaweedFS().running() as service, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in service.variables.items():
            patch.setenv(name, value)
        yield service


@pytest.fixture(scope="session")
def client(request, tmp_path_factory):
    """One in-process server for all tests that only add and read their own profiles."""
    data_dir, urls = tmp_path_factory.mktemp("data"), {}
    with ExitStack() as stack:
        if request.config.getoption("--cluster"):
            postgres, s3 = map(request.getfixturevalue, ("postgres", "s3"))
            urls = {"database_url": postgres.new_database(), "store_url": s3.new_store()}
            variables = {f"NPUSCOPE_{name.upper()}": url for name, url in urls.items()}
            stack.enter_context(live_worker(data_dir, variables, jobs=2))
        yield stack.enter_context(serving(data_dir, **urls))
