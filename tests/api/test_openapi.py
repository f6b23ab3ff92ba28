import jsonschema_rs


def test_every_reply_is_typed_and_has_an_example_that_fits(client):
    document = client.get("/openapi.json").json()
    for path, operations in document["paths"].items():
        for operation in operations.values():
            replies = {
                status: reply for status, reply in operation["responses"].items() if status not in ("default", "204")
            }
            assert replies or "204" in operation["responses"], path
            for reply in replies.values():
                assert any("example" in body for body in reply["content"].values()), (
                    f"{path}: run scripts.update_openapi"
                )
                for body in reply["content"].values():
                    assert body["schema"], path
                    if "example" in body:
                        jsonschema_rs.validate(body["schema"] | {"components": document["components"]}, body["example"])


def test_a_download_is_declared_as_bytes_first(client):
    paths = client.get("/openapi.json").json()["paths"]
    downloads = [operation for path in paths if path.endswith(".{format}") for operation in paths[path].values()]
    tables = [operation["responses"]["200"]["content"] for operation in downloads]
    assert {next(iter(content)) for content in tables} == {"application/octet-stream"}
