import pytest

from tests.client import serving


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """One in-process server for all tests that only add and read their own profiles."""
    with serving(tmp_path_factory.mktemp("data")) as shared:
        yield shared
