"""What the import report says about ranks that are missing, and about collectives that were run again."""

from npuscope.advice.wording import named_ranks
from npuscope.columns.arrays import numbers
from npuscope.schema.report import Report
from npuscope.services.communication.analysis import analysis_of
from npuscope.storage.profile import Profile

_LONGEST_LIST = 200


def note_communication(profile: Profile, report: Report) -> None:
    summarised = [run.rank for run in profile.runs if run.summary_only]
    report.note("summary-only-ranks", len(summarised), ranks=some_ranks(summarised))
    analysis = analysis_of(profile)
    for capture in analysis.layout.captures.values():
        if capture.groups and capture.ranks and (missing := set(range(capture.least_world_size)) - capture.ranks):
            words = {
                "present": len(capture.ranks),
                "world": f"{'' if capture.world_size else 'at least '}{capture.least_world_size}",
                "are": "is" if len(capture.ranks) == 1 else "are",
                "missing": f"{some_ranks(list(missing)).partition(' ')[2]} {'is' if len(missing) == 1 else 'are'}",
            }
            report.note("missing-ranks", len(missing), None, None, **words)
    retried = analysis.calls["rank"].filter(numbers(analysis.calls["retry"], False))
    report.note("retried-collectives", len(retried), ranks=some_ranks(retried.to_pylist()))


def some_ranks(ranks: list[int] | list[int | None]) -> str:
    """Such as `ranks 0 to 5 and 7`, cut short if it is long."""
    known = [rank for rank in ranks if rank is not None]
    words = named_ranks(known) if known else "a rank of unknown number"
    return words if len(words) <= _LONGEST_LIST else f"{words[:_LONGEST_LIST].rpartition(',')[0]} and others"
