import pytest


@pytest.mark.parametrize(
    ("path", "media_type"), [("/", "text/html"), ("/docs", "text/html"), ("/static/main.js", "text/javascript")]
)
def test_files_are_revalidated_and_outside_the_api(client, path, media_type):
    reply = client.get(path)
    assert reply.headers["content-type"].startswith(media_type)
    assert reply.headers["cache-control"] == "no-cache"
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert client.get(path, headers={"If-None-Match": reply.headers["etag"]}).status_code == 304
    assert path not in client.app.openapi()["paths"]


@pytest.mark.parametrize("path", ["/static/missing.js", "/static/%2e%2e/settings.py", "/static/css", "/static/%00"])
def test_nothing_else_is_served(client, path):
    assert client.get(path).status_code == 404
