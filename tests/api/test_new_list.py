"""Follows "Add a list" in docs/architecture.md, with the module that is printed there."""

import io
import re
import sys
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
import pytest

import npuscope
from npuscope import services
from npuscope.client import lists
from npuscope.sql.tables import table_names
from tests.client import serving

PAGE = Path(__file__).parents[2] / "docs/architecture.md"
TRACE = """[
{"ph":"M","name":"process_name","pid":1,"args":{"name":"Ascend Hardware"}},
{"ph":"X","name":"a","pid":1,"tid":2,"ts":10,"dur":1,"args":{"Task Type":"AI_CORE","Stream Id":2,"Task Id":1}},
{"ph":"X","name":"b","pid":1,"tid":3,"ts":20,"dur":5,"args":{"Task Type":"AI_CORE","Stream Id":3,"Task Id":1}},
{"ph":"X","name":"c","pid":1,"tid":2,"ts":30,"dur":2,"args":{"Task Type":"AI_CORE","Stream Id":2,"Task Id":2}}]"""


def forget_lists():
    table_names.cache_clear()
    lists._declared.cache_clear()


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new_list")
    (folder / "streams.py").write_text(re.search(r"## Add a list.*?```python\n(.*?)```", PAGE.read_text(), re.S)[1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(services, "__path__", [*services.__path__, str(folder)])
        forget_lists()
        with serving(tmp_path_factory.mktemp("data")) as client:
            yield client.ready(client.send_bytes(TRACE, "synthetic.json"))
    del sys.modules["npuscope.services.streams"]
    forget_lists()


def test_it_is_paged_sorted_and_filtered(api):
    def busy(**params):
        return [(item["stream_id"], item["busy_ns"]) for item in api.items("/streams", **params)]

    assert busy(limit=1) == [(3, 5000), (2, 3000)]
    assert busy(sort="stream_id") == [(2, 3000), (3, 5000)]
    assert (busy(min_busy_ns=3001), busy(run=1)) == ([(3, 5000)], [])
    assert api.client.get(f"{api.url}/streams?runs=0").status_code == 422


def test_it_is_in_the_api_document(api):
    document = api.client.app.openapi()
    operation = document["paths"]["/api/v1/profiles/{profile_id}/streams"]["get"]
    assert operation["operationId"] == "list_streams"
    assert operation["description"] == "The streams of each run, the busiest first."
    names = {parameter["name"] for parameter in operation["parameters"]}
    assert names == {"profile_id", "limit", "cursor", "sort", "run", "min_busy_ns"}
    assert list(document["components"]["schemas"]["Stream"]["properties"]) == ["id", "run", "stream_id", "busy_ns"]


@pytest.mark.parametrize(("format", "read"), [("csv", pyarrow.csv.read_csv), ("parquet", pyarrow.parquet.read_table)])
@pytest.mark.parametrize("query", [{}, {"sort": "busy_ns"}, {"min_busy_ns": 3001}])
def test_its_files_hold_the_same_rows(api, format, read, query):
    reply = api.client.get(f"{api.url}/streams.{format}", params=query)
    assert f'-streams.{format}"' in reply.headers["content-disposition"]
    assert read(io.BytesIO(reply.content)).to_pylist() == api.items("/streams", **query)


def test_it_is_a_sql_table_and_a_python_method(api, tmp_path):
    reply = api.client.post(f"{api.url}/sql", json={"query": "SELECT stream_id, busy_ns FROM streams"})
    assert reply.json()["rows"] == [[3, 5000], [2, 3000]]
    (tmp_path / "synthetic.json").write_text(TRACE)
    with npuscope.open(tmp_path / "synthetic.json") as profile:
        assert profile.streams(min_busy_ns=3001).to_pylist() == api.items("/streams", min_busy_ns=3001)
