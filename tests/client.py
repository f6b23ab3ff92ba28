"""A client that holds every reply to the OpenAPI document."""

import functools
import re
import tempfile
from contextlib import closing, contextmanager
from copy import copy
from pathlib import Path

import jsonschema_rs
from fastapi.testclient import TestClient

from npuscope.api.access import AccessRules
from npuscope.api.server import create_app
from npuscope.importer.assemble import assemble
from npuscope.jobs.deployment import open_library
from npuscope.schema.report import Report
from npuscope.settings import Settings
from npuscope.storage.profile import Profile
from npuscope.storage.table_files import TableWriter
from npuscope.storage.upload_files import list_paths

API = "/api/v1"


class Api:
    """The routes under one profile."""

    def __init__(self, client, info):
        self.client, self.info, self.id = client, info, info["id"]
        self.url = f"{API}/profiles/{self.id}"

    def get(self, path, **params):
        reply = self.client.get(self.url + path, params=params)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def items(self, path, **params):
        """The items of every page."""
        page = self.get(path, **({"limit": 10_000} | params))
        items = page["items"]
        while page["next"]:
            page = self.get(path, **({"limit": 10_000} | params), cursor=page["next"])
            items += page["items"]
        return items

    def notes(self):
        return {note["code"]: note for note in self.get("/report")["notes"]}


class Client(TestClient):
    def __init__(self, app):
        super().__init__(app, base_url="http://localhost")
        self.event_hooks["response"].append(self._hold_to_schema)

    def send_files(self, *paths, wait=True):
        """The reply to an upload of files and folders."""
        files = [("file", (file.path, file.location.read_bytes())) for file in list_paths(paths)]
        return self.post(f"{API}/profiles", params={"wait": wait}, files=files)

    def send_bytes(self, content, filename="upload", wait=True):
        return self.post(f"{API}/profiles", params={"wait": wait, "filename": filename}, content=content)

    def upload(self, *paths):
        return self.ready(self.send_files(*paths))

    def ready(self, reply):
        assert reply.status_code == 201, reply.text
        return Api(self, reply.json())

    def _hold_to_schema(self, reply):
        reply.read()
        media_type = reply.headers.get("content-type", "")
        if reply.is_error and reply.request.method != "OPTIONS":
            assert media_type == "application/problem+json", reply.text
            assert reply.json()["status"] == reply.status_code
        elif media_type == "application/json":
            for template in self.app.openapi()["paths"]:
                if re.fullmatch(re.sub(r"{\w+}", "[^/]+", template.replace(".", r"\.")), reply.request.url.path):
                    self._validator(template, reply.request.method, reply.status_code).validate(reply.json())
                    break
            assert not re.search(rb"[:,\[]-?\d{17,}[,\]}]", re.sub(rb'"(?:[^"\\]|\\.)*"', b'""', reply.content))

    @functools.cache  # noqa: B019
    def _validator(self, template, method, status):
        document = self.app.openapi()
        body = document["paths"][template][method.lower()]["responses"][str(status)]["content"]["application/json"]
        return jsonschema_rs.Draft202012Validator(body["schema"] | {"components": document["components"]})


@contextmanager
def serving(data_dir, rules=None, **settings):
    rules = rules or AccessRules(None, None, [], [])
    with open_library(Settings(data_dir=data_dir, **settings)) as library, Client(create_app(library, rules)) as client:
        yield client


def profile_of(*parts):
    """Hand-built parts as an open profile, for testing services without HTTP."""
    with tempfile.TemporaryDirectory() as folder, closing(TableWriter(Path(folder, "tables"))) as writer:
        writer.finish(assemble(list(map(copy, parts)), Report(), writer.add))
        return Profile(Path(folder, "tables"))
