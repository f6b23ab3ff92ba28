from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from npuscope.advice.communication import call_cases, has_tasks, with_collectives
from npuscope.advice.rule import Basis, Evidence, Finding, NotApplicable, Rule
from npuscope.advice.saving import replayed_saving
from npuscope.advice.wording import duration, percent
from npuscope.columns.arrays import numbers
from npuscope.columns.joins import find
from npuscope.services.communication.analysis import Analysis
from npuscope.services.communication.by_step import in_pipeline
from npuscope.services.communication.pieces import by_row
from npuscope.services.pipeline import pipeline_of
from npuscope.services.step_graph import graph_of
from npuscope.step_time.replay import Change
from npuscope.storage.profile import Profile

LEAST_SHARE = 0.1
_BALANCED = "Use more micro-batches in a step, or interleave the stages with virtual pipeline stages."
_UNKNOWN = "Upload a rank of every stage, with its profiler_metadata.json, to see whether one stage has too much work."


def _inspect(profile: Profile) -> Iterator[Finding]:
    analysis, (ranks, stage, verdict, is_whole) = with_collectives(profile), pipeline_of(profile)
    if not len(ranks):
        raise NotApplicable
    bubbles, steps = numbers(ranks["bubble_ns"]), np.maximum(numbers(ranks["step_count"]), 1)
    bubble, share = round(float(np.mean(bubbles / steps))), bubbles.sum() / max(numbers(ranks["duration_ns"]).sum(), 1)
    if stage is None and share < LEAST_SHARE:
        return
    amount = f"{duration(bubble)} a step ({percent(share)} of it)"
    saving: tuple[int | None, Basis | None]
    if stage is not None:
        message = f"Stage {stage} limits the pipeline, whose ranks wait for each other for {amount}."
        message += f" {(verdict or '').partition('. ')[2]}"
        saving, remedy = _balanced(profile, analysis, ranks), None
    else:
        message = f"The ranks wait for other pipeline stages for {amount}." + " No stage stands out." * is_whole
        saving, remedy = ((bubble // 2, "estimate"), _BALANCED) if is_whole else ((None, None), _UNKNOWN)
    waits = numbers(analysis.calls["wait_ns"], 0) * in_pipeline(analysis)
    yield Finding(
        message=message,
        remedy=remedy,
        saving_ns=saving[0],
        saving_basis=saving[1],
        evidence=Evidence(
            measured_ns=bubble,
            share=float(share),
            ranks=ranks["rank"].filter(ranks["limiting"]).drop_null().to_pylist(),
            figures={"limiting_stage": stage},
            cases=call_cases(analysis, waits, "waited for another stage"),
        ),
    )


def _balanced(profile: Profile, analysis: Analysis, ranks: pa.Table) -> tuple[int, Basis]:
    """Each rank takes on as much work as its bubble exceeds the mean, or sheds as much as it falls short."""
    bubbles = numbers(ranks["bubble_ns"])
    moved = bubbles - bubbles.mean()
    if not has_tasks(analysis).all() or not analysis.arrivals.is_whole.all() or len(analysis.arrivals.absent.party):
        return round(float(np.mean((-moved / numbers(ranks["step_count"]))[numbers(ranks["limiting"])]))), "estimate"
    kernels, place = np.flatnonzero(profile.numbers("tasks", "is_computing")), ("run", "device_id")
    owners = find([numbers(ranks[name]) for name in place], [profile.numbers("tasks", name)[kernels] for name in place])
    kernels, owners = kernels[owners >= 0], owners[owners >= 0]
    computing = by_row(owners, len(ranks)).sums(profile.numbers("tasks", "duration_ns")[kernels])
    factors = (1 + moved / np.maximum(computing, 1)).clip(0)
    return replayed_saving(profile, Change(graph_of(profile)).scale_tasks(kernels, factors[owners])), "replay"


RULE = Rule(
    code="pipeline-bubble",
    topic="communication",
    title="Pipeline stages wait for each other",
    trigger="One stage has clearly the least bubble, or the bubble is 10% of the step.",
    saving="The work is spread so that all stages have the same bubble. If they have already, twice the micro-batches "
    "halve it.",
    remedy="Move layers from that stage to the others. The first and the last stage also hold the embedding and the "
    "loss, so they should have fewer layers.",
    fired_on_real_files=True,
    inspect=_inspect,
)
