import httpx
import pytest

from npuscope.api.access import AccessRules
from npuscope.cli.serving import access_rules
from npuscope.settings import Settings
from tests.client import API, serving
from tests.live import live_server
from tests.samples import trace_bytes

PROFILES = f"{API}/profiles"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize("host", ["localhost", "localhost:9123", "LOCALHOST:1", "127.0.0.1:18000", "[::1]:8000"])
def test_loopback_names_on_any_port_need_no_token(client, host):
    reply = client.post(PROFILES, content=trace_bytes(), headers={"Host": host, "Origin": f"http://{host}"})
    assert reply.status_code == 202


@pytest.mark.parametrize("host", ["site.example", "localhost.site.example:8000", "127.0.0.1.site.example", "", "[:"])
def test_a_foreign_host_is_refused(client, host):
    assert client.get(PROFILES, headers={"Host": host}).status_code == 403


@pytest.mark.parametrize("origin", ["https://site.example", "null", "http://localhost:3000", "http://["])
def test_a_cross_origin_write_is_refused_and_a_read_is_not_shared(client, origin):
    profile = client.ready(client.send_bytes(trace_bytes()))
    assert client.post(PROFILES, content=trace_bytes(), headers={"Origin": origin}).status_code == 403
    assert client.delete(profile.url, headers={"Origin": origin}).status_code == 403
    assert "access-control-allow-origin" not in client.get(profile.url, headers={"Origin": origin}).headers


def test_hosts_and_origins_are_opt_in(tmp_path):
    origin = "https://front.example"
    with serving(tmp_path, AccessRules(None, None, ["npu.example"], [origin])) as client:
        reply = client.post(PROFILES, content=trace_bytes(), headers={"Origin": origin, "Host": "npu.example"})
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (202, origin)
        assert client.post(PROFILES, content=b"x", headers={"Origin": "https://site.example"}).status_code == 403


def test_every_route_with_data_needs_a_token_and_the_second_only_reads(tmp_path):
    with serving(tmp_path, AccessRules("full", "reader", [], [])) as client:
        for path, operations in client.app.openapi()["paths"].items():
            for method in operations.keys() if path not in ("/healthz", "/readyz") else ():
                for headers in ({}, bearer("wrong"), bearer(""), {"Authorization": "Basic full"}):
                    assert client.request(method, path, headers=headers).status_code == 401
                assert (client.request(method, path, headers=bearer("reader")).status_code == 403) == (
                    method != "get" or "/upload" in path
                )
        assert client.post(PROFILES, content=trace_bytes(), headers=bearer("full")).status_code == 202
        assert client.get(PROFILES, headers=bearer("reader") | {"Host": "npu.example"}).json()["total"] == 1
        assert client.get("/healthz").status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "npu.example"])
def test_any_other_address_gets_a_private_token_that_lasts(tmp_path, host):
    with serving(tmp_path) as client:
        library = client.app.state.library
        assert access_rules(Settings(), library).token is None
        token = access_rules(Settings(host=host), library).token
        assert len(token) >= 32
        assert access_rules(Settings(host=host), library).token == token
        assert access_rules(Settings(host=host, token="mine"), library).token == "mine"
    assert (tmp_path / "token").stat().st_mode & 0o077 == 0


def test_the_sign_in_link_works_and_no_token_is_logged_or_readable(tmp_path):
    with live_server(tmp_path / "data", env={"NPUSCOPE_READ_TOKEN": "reader-secret"}) as server:
        token = server.process.stdout.readline().strip().partition("/#token=")[2]
        with httpx.Client(base_url=server.url, headers=bearer(token), trust_env=False) as http:
            assert http.post(PROFILES, params={"wait": True}, content=trace_bytes()).status_code == 201
            assert http.get("/", params={"token": token}, headers=bearer("reader-secret")).status_code < 500
            http.get("/healthz")
        assert PROFILES in server.log()
        assert token not in server.log()
        assert "reader-secret" not in server.log()
    assert [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077] == []
