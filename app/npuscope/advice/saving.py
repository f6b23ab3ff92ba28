"""What a change would save."""

from npuscope.services.step_graph import graph_of
from npuscope.step_time.replay import Change
from npuscope.storage.profile import Profile


def replayed_saving(profile: Profile, change: Change) -> int:
    """The gain of a mean step, over all steps and devices."""
    return max(0, round(float((graph_of(profile).periods.durations - change.periods()).mean())))


def shared_saving(profile: Profile, change: Change) -> int | None:
    """The gain if the ranks that the profile lacks got the fix too. None if no collective waits for one.

    A replay keeps those ranks at their recorded pace, so it finds no gain in a fault that every rank has. Here they
    keep pace with the captured ranks instead, both before the change and after it. This adds to the change.
    """
    graph = graph_of(profile)
    waiting = graph.work.tasks[graph.collectives.work[graph.collectives.waits_for_absent]]
    if not len(waiting):
        return None
    before = profile.remember("periods in pace", lambda: Change(graph).scale_waits(waiting, 0).periods())
    return max(0, round(float((before - change.scale_waits(waiting, 0).periods()).mean())))
