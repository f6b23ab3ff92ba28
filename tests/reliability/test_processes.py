import pytest

from npuscope.errors import WorkerCrashed
from npuscope.jobs.isolation import Isolation
from npuscope.limits import Limits
from tests.dying_pool import lose_a_child_mid_result


def test_a_child_killed_while_sending_its_result_is_a_crash_and_not_a_hang():
    with pytest.raises(WorkerCrashed, match="killed"):
        Isolation(Limits(decode_seconds=30)).run(lose_a_child_mid_result, lambda _: None)
