"""What a change would save."""

from npuscope.services.step_graph import graph_of
from npuscope.step_time.replay import Change
from npuscope.storage.profile import Profile


def replayed_saving(profile: Profile, change: Change) -> int:
    """The gain of a mean step, over all steps and devices."""
    return max(0, round(float((graph_of(profile).periods.durations - change.periods()).mean())))
