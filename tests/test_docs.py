"""The manual's examples run, and its links and settings exist."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from npuscope.demo.sample import write_demo
from npuscope.limits import Limits
from npuscope.settings import Settings
from tests.live import live_server

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"```sh\n(curl[^`]*)```\n\n```json\n([^`]*)```")


@pytest.fixture(scope="module")
def demo_url(tmp_path_factory):
    with live_server(tmp_path_factory.mktemp("data"), "--demo") as server:
        yield server.url


def cut_like(reply, shown):
    """The reply, with only the fields and the leading items that the page shows."""
    if isinstance(shown, dict):
        return {key: cut_like(reply[key], value) for key, value in shown.items()}
    if isinstance(shown, list):
        return [cut_like(item, value) for item, value in zip(reply, shown, strict=False)]
    return reply


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize(("page", "least"), [("README.md", 3), ("docs/api.md", 3), ("docs/sql.md", 1)])
def test_examples_give_what_the_page_shows(page, least, demo_url, tmp_path):
    examples = EXAMPLE.findall((ROOT / page).read_text())
    assert len(examples) >= least
    for commands, shown in examples:
        script = commands.replace("localhost:8000", demo_url)
        reply = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=os.environ | {"no_proxy": "*"})
        assert cut_like(json.loads(reply), json.loads(shown)) == json.loads(shown), commands


def test_python_examples_run(demo_url, tmp_path):
    (tmp_path / "out").mkdir()
    write_demo(tmp_path / "out")
    examples = re.findall(r"```python\n([^`]*)```", (ROOT / "docs/python.md").read_text())
    script = "\n".join(examples).replace("http://localhost:8000", demo_url)
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert (printed[:4], "MatMulV2" in printed, printed[-6:]) == ("True", True, "False\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], anchor


def test_every_setting_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    names = [*Settings.model_fields.keys() - {"max"}, *(f"max_{limit.name}" for limit in dataclasses.fields(Limits))]
    assert [name for name in names if f"NPUSCOPE_{name.upper()}" not in manual] == []
