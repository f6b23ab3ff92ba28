from app.checks.verify import verify
from app.demo.graph_large import large_model


def test_the_plan_is_sound_and_shares_memory():
    model = large_model(1000)
    verdict = verify(model)
    overlap = next(check for check in verdict.checks if check.code == "overlap")
    assert (len(model.root.nodes), {node.stream_id for node in model.root.nodes}) == (1000, set(range(8)))
    assert (verdict.findings, overlap.outcome) == ([], "passed")
    assert overlap.examined > 0
