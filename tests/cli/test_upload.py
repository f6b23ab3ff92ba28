import httpx
import pytest
from click.testing import CliRunner

from npuscope.cli.main import cli
from tests.live import live_server
from tests.samples import trace_bytes


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with live_server(tmp_path_factory.mktemp("data"), env={"NPUSCOPE_TOKEN": "secret"}) as server:
        yield server.url


def upload(*arguments, token="secret"):
    return CliRunner().invoke(cli, ["upload", *map(str, arguments)], env={"NPUSCOPE_TOKEN": token})


def test_a_folder_goes_up_with_its_paths_and_linked_ranks(url, tmp_path):
    for folder in ('run/rank "0"', "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "trace_view.json").write_bytes(trace_bytes(2))
    (tmp_path / "run/第1").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "run/loop").symlink_to(tmp_path)
    result = upload(tmp_path / "run", "--url", url)
    assert (result.exit_code, result.stdout.startswith("run is ready"), "4 slices" in result.stdout) == (0, True, True)
    report = result.stdout.split()[-1].replace("/#/", "/api/v1/") + "/report"
    files = httpx.get(report, headers={"Authorization": "Bearer secret"}, trust_env=False).json()["files"]
    assert [file["path"] for file in files] == ['run/rank "0"/trace_view.json', "run/第1/trace_view.json"]


def test_the_sign_in_link_serves_as_the_url_and_names_stay_text(url, tmp_path):
    (tmp_path / "a.json").write_bytes(trace_bytes())
    result = upload(tmp_path / "a.json", "--url", f"{url}/#token=secret", "--name", "[red]\x9b2J", token=None)
    assert (result.exit_code, result.stdout.startswith("[red]\\x9b2J is ready")) == (0, True)


@pytest.mark.parametrize(
    ("content", "token", "cause"),
    [(b"words", "secret", "Nothing in the upload"), (trace_bytes(), "wrong", "NPUSCOPE_TOKEN")],
)
def test_a_failure_exits_2_with_the_cause(url, tmp_path, content, token, cause):
    (tmp_path / "file").write_bytes(content)
    result = upload(tmp_path / "file", "--url", url, token=token)
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_a_stopped_server_is_named(tmp_path):
    with live_server(tmp_path / "data") as server:
        (tmp_path / "a.json").write_bytes(trace_bytes())
    assert "npuscope serve" in upload(tmp_path / "a.json", "--url", server.url).stderr


def test_compare_takes_the_demo_for_a_profile_id(url):
    result = CliRunner().invoke(cli, ["compare", "demo", "demo", "--url", url], env={"NPUSCOPE_TOKEN": "secret"})
    assert "There is no profile 'demo'" in result.stderr
