from npuscope.storage.kept_upload import kept_upload
from tests.samples import trace_bytes


def test_a_download_that_has_begun_outlasts_a_delete(client):
    library, profile = client.app.state.library, client.ready(client.send_bytes(trace_bytes()))
    _, _, blocks = kept_upload(library, profile.id)
    library.delete(profile.id)
    assert b"".join(blocks) == trace_bytes()
