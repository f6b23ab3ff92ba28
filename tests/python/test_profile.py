"""`open` and `connect` give the same object."""

import inspect
import os
import subprocess
import sys

import pyarrow as pa
import pytest

import npuscope
from npuscope.errors import BadInput, BadRequest, NotFound
from npuscope.services.declarations import Listing, declared_lists, declared_questions
from tests.samples import trace_bytes


def outcome(ask, *args, **kwargs):
    try:
        return ask(*args, **kwargs)
    except npuscope.NpuscopeError as error:
        return type(error)


def test_both_forms_give_every_list_alike(local, remote):
    assert local.summary == remote.summary
    for name, listing in declared_lists().items():
        ours, theirs = (outcome(getattr(one, name), *[0] * len(listing.ids)) for one in (local, remote))
        assert ours == theirs, name
    assert len(local.tasks()) == local.summary["counts"]["tasks"] > 1000


def test_no_list_hides_another_or_is_hidden(local):
    assert len(declared_lists()) == sum(isinstance(one, Listing) for one in declared_questions())
    assert not declared_lists().keys() & {*vars(local), *dir(type(local))}


def test_both_forms_give_every_route_alike(local, remote):
    answered = 0
    for question in declared_questions():
        if question.reply:
            route = "/".join("0" if "{" in word else word for word in question.path.split("/"))
            ours, theirs = (outcome(one.get, route) for one in (local, remote))
            assert ours == theirs, route
            answered += isinstance(ours, dict)
    assert answered > 20
    assert local.compare(local, fail_over=5) == remote.compare(remote, fail_over=5)


def test_a_list_takes_the_filters_of_its_route(profile):
    table = profile.operators(by="name", run=0, name="layer", step=None, sort="count")
    items = profile.get("/operators", by="name", run=0, name="layer", sort="count")["items"]
    assert isinstance(table, pa.Table)
    assert table["total_ns"].to_pylist() == [item["total_ns"] for item in items] != []
    assert profile.lifetimes(0) == profile.lifetimes(pool=0)
    assert set(profile.slices(track=0)["track"].to_pylist()) == {0}
    assert set(profile.slices(track=[0, 1])["track"].to_pylist()) == {0, 1}
    assert len(profile.tasks(name="no such kernel")) == 0


def test_mistakes_are_named(profile):
    with pytest.raises(BadRequest, match="takes no 'ranks'"):
        profile.tasks(ranks=0)
    with pytest.raises(BadRequest, match="'by' in the query"):
        profile.operators(by="colour")
    with pytest.raises(NotFound, match="no memory pool 99"):
        profile.lifetimes(99)
    with pytest.raises(TypeError, match="pool"):
        profile.lifetimes()
    with pytest.raises(AttributeError, match="no 'operator'"):
        profile.operator()
    with pytest.raises(AttributeError, match=r"get\('/what-if'\)"):
        profile.what_if()


def test_methods_can_be_discovered(profile):
    assert {"operators", "lifetimes", "get"} <= set(dir(profile))
    assert inspect.signature(profile.operators).parameters["by"].default == "type"
    assert isinstance(profile, npuscope.Profile)


def test_a_server_finds_its_profiles(server, remote, local, tmp_path):
    assert remote.id in [entry["id"] for entry in server.profiles(status="ready")]
    assert server.profile(remote.id).name == local.name
    with pytest.raises(NotFound):
        server.profile("../profiles")
    with pytest.raises(BadInput, match="no file or folder"):
        server.upload(tmp_path / "absent")
    for base, candidate in ((local, remote), (remote, local)):
        with pytest.raises(BadRequest, match="open both"):
            base.compare(candidate)


@pytest.mark.parametrize(("name", "cause"), [("absent", "No such file"), (".", "folder is empty")])
def test_a_bad_path_is_named(tmp_path, name, cause):
    with pytest.raises(BadInput, match=cause):
        npuscope.open(tmp_path / name)


SCRIPT = """
import os, sys
import npuscope
assert not {"pyarrow", "pydantic", "httpx", "numpy"} & sys.modules.keys()
print("ran")
before = dict(os.environ)
sys.modules["ipykernel"] = sys  # as in a notebook
with npuscope.open("trace.json") as profile:
    slices = profile.slices()
print(len(slices), dict(os.environ) == before)
"""


def test_a_script_needs_no_main_guard_and_keeps_its_variables(tmp_path):
    (tmp_path / "trace.json").write_bytes(trace_bytes(slices=7))
    (tmp_path / "script.py").write_text(SCRIPT)
    variables = os.environ | {"NPUSCOPE_CACHE_DIR": str(tmp_path / "cache")}
    result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert result.stdout == "ran\n7 True\n", result.stderr
    assert "Decoding" in result.stderr


def test_children_do_not_spend_time_on_loading_pandas(tmp_path, monkeypatch):
    pa.array([1])  # This process looks for pandas only once.
    (tmp_path / "pandas.py").write_text("import os; os._exit(1)")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "trace.json").write_bytes(trace_bytes(slices=2))
    with npuscope.open(tmp_path / "trace.json") as profile:
        assert len(profile.sql("FROM slices")) == 2
