"""What queries see and give, through Python, HTTP and the command."""

import io
import json
import random

import httpx
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from click.testing import CliRunner

import npuscope
from npuscope.cli.main import cli
from npuscope.errors import BadRequest
from npuscope.schema.args import pack_args
from npuscope.sql.functions import Ancestry, ArgsColumn
from npuscope.sql.recipes import RECIPES
from scripts import generate_query_docs
from tests.corpus import CORPUS, needs_corpus
from tests.python.agreement import check_agreement
from tests.python.conftest import TOKEN
from tests.samples import trace_bytes


@pytest.fixture(scope="module")
def post(live, remote):
    url, headers = f"{live.url}/api/v1/profiles/{remote.id}", {"Authorization": f"Bearer {TOKEN}"}
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client:
        yield lambda query, route="/sql", **body: client.post(route, json={"query": query, **body})


@pytest.fixture(scope="module")
def host_only(tmp_path_factory):
    (path := tmp_path_factory.mktemp("host") / "trace.json").write_bytes(trace_bytes())
    with npuscope.open(path) as profile:
        yield profile


def rows(profile, query):
    return [tuple(row.values()) for row in profile.sql(query).to_pylist()]


def test_sql_the_routes_and_both_forms_agree(local, remote):
    check_agreement(local, remote)


@needs_corpus
@pytest.mark.long
@pytest.mark.parametrize(
    "name",
    [
        "raw/910b-div",
        "raw/made-memory",
        "exports/torch-db-two-ranks",
        "exports/torch-text-two-ranks",
        "exports/llm-csv-only",
        "cluster/pipeline-four-ranks",
        "graphs/faulty",
        "snapshots/npu-leak.pkl",
        "gpu/alexnet.json.gz",
    ],
)
def test_they_agree_on_real_files(server, name):
    with npuscope.open(CORPUS / name) as local:
        check_agreement(local, server.upload(CORPUS / name))
        for recipe in RECIPES:
            local.sql(recipe.query)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.title)
def test_a_recipe_gives_rows_and_runs_where_there_are_none(local, host_only, recipe):
    assert len(local.sql(recipe.query)) > 0
    assert host_only.sql(recipe.query).column_names == local.sql(recipe.query).column_names


def recipe(profile, words, whole=False):
    (query,) = [one.query for one in RECIPES if words in one.title]
    return profile.sql(query.partition("LIMIT")[0] if whole else query).to_pylist()


def test_recipes_say_what_the_routes_say(local):
    by_type = {row["op_type"]: row["total_ns"] for row in recipe(local, "by operator type")}
    assert by_type == {row["op_type"]: row["total_ns"] for row in local.operators().to_pylist()}
    assert recipe(local, "slowest")[0]["duration_ns"] == max(local.operators()["max_ns"].to_pylist())
    direct = {row["name"]: row["device_ns"] for row in recipe(local, "operator that launched")}
    under = {row["name"]: row["device_ns"] for row in recipe(local, "at any depth", whole=True)}
    assert direct.items() < under.items()
    assert sum(time for name, time in under.items() if name.startswith("ProfilerStep")) == sum(direct.values())
    for pool in local.memory().to_pylist()[:2]:
        live = local.lifetimes(pool["id"], at=pool["peak_at"], sort="-size_bytes")["size_bytes"].to_pylist()[:10]
        found = [row["size_bytes"] for row in recipe(local, "largest buffers") if row["pool"] == pool["id"]]
        assert found == live != []


def test_every_table_has_the_documented_columns_in_any_profile(local, host_only):
    names = [table["name"] for table in local.schema()["tables"]]
    assert names == sorted(local.sql("SHOW TABLES")["name"].to_pylist())
    for name in names:
        documented = {column["name"]: column["type"] for column in local.schema(name)["tables"][0]["columns"]}
        assert documented == dict(row[:2] for row in rows(local, f"DESCRIBE {name}")), name
        in_host_only = {row[0] for row in rows(host_only, f"DESCRIBE {name}")}
        assert in_host_only >= {column for column in documented if not column.startswith("pmu:")}, name


def test_the_generated_files_are_current(local):
    remedy = "Run `python -m scripts.generate_query_docs`."
    assert generate_query_docs.PAGE.read_text() == generate_query_docs.page(local), remedy
    pytest.importorskip("ruff")
    assert generate_query_docs.STUB.read_text() == generate_query_docs.stub(), remedy


def test_ancestors_are_those_of_a_plain_walk():
    generator = random.Random(1)
    parents = [generator.choice([None, *range(row)]) for row in range(200)]
    asked = [generator.choice([None, -1, 200, *range(200)]) for _ in range(500)]

    def walk(row):
        parent = parents[row] if row in range(200) else None
        return [] if parent is None else [parent, *walk(parent)]

    found = Ancestry(pa.chunked_array([parents], pa.int32())).of(pa.chunked_array([asked], pa.int64()))
    assert found.to_pylist() == [walk(row) for row in asked]


@pytest.mark.parametrize("count", [0, 1, 30_000])
def test_args_are_those_that_were_stored_in_any_order_of_reading(count):
    generator = random.Random(count)
    objects = [json.dumps({"a": "x" * generator.randrange(9), "row": row}) for row in range(count)]
    column = ArgsColumn(pack_args(pa.array(objects, pa.string())))
    choices = range(count + 1)
    for size in (1, 2, 3, 2000):
        rows = [*generator.choices(choices, k=size), choices[-1]]
        found = column.take(pa.chunked_array([rows], pa.int32())).to_pylist()
        assert found == [objects[row - 1] if row else "{}" for row in rows]


def test_malformed_args_cost_the_others_nothing():
    read = ArgsColumn(pack_args(pa.array(['{"a": 1}', '{"a": NaN}', '{"a": 3}']))).take
    found = map(json.loads, read(pa.chunked_array([[3, 0, 2]], pa.int32())).to_pylist())
    assert list(found) == [{"a": 3}, {}, {"unparsed": '{"a": NaN}'}]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT 1\nFORM tasks x", r"(?s)Parser Error.*LINE 2: FORM tasks x\n +\^"),
        ("SELECT kind,\n  nmae FROM tasks", r'(?s)"nmae" not found.*"name".*LINE 2:   nmae FROM tasks\n {10}\^'),
        ("FROM task", r'(?s)Did you mean "tasks".*LINE 1'),
        ("SELECT name::INTEGER FROM tasks", "Conversion Error"),
        ("SELECT (CASE WHEN range > 900000 THEN 'a' ELSE '1' END)::INTEGER FROM range(1000000)", "Conversion Error"),
        ("SELECT unpack_args(2000000000)", "out of bounds"),
        ("-- nothing", "has 0"),
        ("PIVOT tasks ON kind", "list its values with IN"),
    ],
)
def test_a_mistake_gets_its_message_and_place(profile, query, message):
    with pytest.raises(BadRequest, match=message):
        profile.sql(query)


def test_a_query_may_be_saved_as_editors_save_it(profile):
    assert rows(profile, "\ufeff-- 计数\r\nselect COUNT(*) from TASKS;\r\n") == [(profile.summary["counts"]["tasks"],)]


def test_results_suit_data_frames(profile):
    table = profile.sql("SELECT sum(duration_ns) AS a, 1 AS a, 2 AS a_1 FROM tasks")
    assert (table.column_names, table["a"].type) == (["a", "a_2", "a_1"], pa.int64())
    assert len(profile.sql("FROM range(300000)")) == 300_000
    assert len(profile.sql("FROM range(300000)", limit=7)) == 7


def test_json_is_exact_and_says_when_it_is_cut(post):
    values = "9007199254740992, 9007199254740993, 1 / 0, 1.5, [{'a': 2::HUGEINT << 100}], NULL, DATE '2026-01-02'"
    expected = [2**53, str(2**53 + 1), "inf", 1.5, [{"a": str(2 << 100)}], None, "2026-01-02"]
    assert post(f"SELECT {values}").json()["rows"] == [expected]
    assert post("FROM range(2)", limit=2).json() == {"columns": ["range"], "rows": [[0], [1]], "truncated": False}
    assert post("FROM range(3)", limit=2).json()["truncated"] is True
    endless = post("FROM range(1000000000000)").json()
    assert (len(endless["rows"]), endless["truncated"]) == (10_000, True)
    wide = post("SELECT repeat('x', 1000000) FROM range(40)").json()
    assert (0 < len(wide["rows"]) < 17, wide["truncated"]) == (True, True)
    assert post("SELEC").status_code == 400


def test_downloads_hold_every_row_and_no_formula(post, local):
    query = "SELECT id, name FROM slices ORDER BY id"
    assert pyarrow.parquet.read_table(io.BytesIO(post(query, "/sql.parquet").content)) == local.sql(query)
    assert pyarrow.csv.read_csv(io.BytesIO(post(query, "/sql.csv").content)).to_pylist() == local.sql(query).to_pylist()
    assert post("""SELECT '=1' AS "@a", -1 AS b, [1] AS c""", "/sql.csv").text == '"\'@a","b","c"\n"\'=1",-1,"[1]"\n'
    assert post("SELECT INTERVAL 1 DAY", "/sql.parquet").status_code == 400


def test_the_command(demo_files, live, remote):
    def sql(*args, **options):
        return CliRunner().invoke(cli, ["sql", *map(str, args), "--url", live.url, "--token", TOKEN], **options)

    query = "SELECT 'a' || chr(27) AS name, count(*) AS tasks FROM tasks WHERE id < 12"
    assert sql(demo_files, query).stdout == "name   tasks\n-----  -----\na\\x1b     12\n"
    assert sql(remote.id, "-", "--format=csv", input="SELECT 1 AS a").stdout == '"a"\n1\n'
    cut = sql(remote.id, "FROM range(5)", "--format=json", "--limit=1")
    assert json.loads(cut.stdout) == {"columns": ["range"], "rows": [[0]], "truncated": True}
    assert "Only the first 1 rows" in cut.stderr
    mistake = sql(remote.id, "SELEC 1")
    assert (mistake.exit_code, "\nLINE 1: SELEC 1\n" in mistake.stderr) == (2, True)
    assert "neither a file" in sql("absent", "SELECT 1").stderr
