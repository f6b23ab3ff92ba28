"""The bubble of each pipeline stage, and the stage that limits the run."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.advice.wording import duration
from npuscope.columns.arrays import Ints, null_where, numbers, with_columns, within
from npuscope.columns.sorting import rows_by_key, sort_order
from npuscope.services.communication.analysis import analysis_of
from npuscope.services.communication.blame import blame_of
from npuscope.services.communication.by_step import in_pipeline, waits_by_step
from npuscope.services.communication.pieces import by_row
from npuscope.services.declarations import listing
from npuscope.services.paging import Filter, Integer, Page, Selection
from npuscope.storage.profile import Profile


class StageFilter(Filter):
    rank: Integer | None = None
    stage: Integer | None = None


class StageRank(BaseModel):
    """One rank of a pipeline. Times are summed over its steps."""

    id: int
    capture: int
    run: int
    rank: int | None
    device_id: int | None
    stage: int | None = Field(description="Its position in its `pp` group. Null without the job's metadata.")
    replica: int | None = Field(description="Which of the job's parallel pipelines it is in.")
    step_count: int
    duration_ns: int
    wait_ns: int | None
    caused_wait_ns: int | None
    send_receive_wait_ns: int | None = Field(description="The part of `wait_ns` in sends and receives.")
    bubble_ns: int = Field(description="Its waits for other stages, outside kernels.")
    limiting: bool = Field(description="Its stage limits the run.")


class Pipeline(Page[StageRank]):
    limiting_stage: int | None = Field(description="The stage with clearly the least bubble, if every stage is here.")
    message: str | None = Field(description="The verdict in words. Null if the job has no pipeline.")


class Found(NamedTuple):
    table: pa.Table
    limiting_stage: int | None
    message: str | None
    has_every_stage: bool


@listing("/pipeline", Pipeline, tag="communication")
def list_pipeline(profile: Profile, query: StageFilter) -> Selection:
    """Each rank's pipeline stage and bubble. It is empty for a job without a pipeline."""
    table, stage, message, _ = pipeline_of(profile)
    return Selection(table, query.conditions(table), page_fields={"limiting_stage": stage, "message": message})


def pipeline_of(profile: Profile) -> Found:
    analysis, waits, windows = analysis_of(profile), waits_by_step(profile), blame_of(profile).windows
    layout = analysis.layout
    parties = np.unique(layout.party_of_call[in_pipeline(analysis)])
    places = [(layout.captures[layout.parties[one].capture], layout.parties[one].rank) for one in parties.tolist()]
    steps = by_row(numbers(waits["party"]), len(layout.parties))
    totals = {name: numbers(waits[name]) for name in ("wait_ns", "caused_wait_ns", "send_receive_wait_ns", "bubble_ns")}
    widths = np.array(
        [(job.world_size or 0) // (job.stage_count or 1) * bool(job.stage_count) for job, _ in places], int
    )
    ranks = layout.of_parties("rank")[parties]
    table = pa.table(
        {
            **{name: within(layout.of_parties(name)[parties]) for name in ("capture", "run", "rank", "device_id")},
            "stage": pa.array([job.stage_of(rank) for job, rank in places], pa.int64()),
            "replica": null_where(ranks % np.maximum(widths, 1), (widths == 0) | (ranks < 0)),
            "step_count": windows.steps[parties],
            "duration_ns": windows.total[parties],
            **{
                name: null_where(steps.sums(own.clip(0))[parties], steps.maxima(own)[parties] < 0)
                for name, own in totals.items()
            },
        }
    )
    stages, bubbles, limiting = numbers(table["stage"]), numbers(table["bubble_ns"]), np.zeros(len(table), np.bool_)
    verdicts: list[tuple[int | None, str | None, bool]] = []
    for capture, rows in rows_by_key(numbers(table["capture"])).items():
        counts = np.maximum(windows.steps[parties[rows]], 1)
        bar = int(np.mean(windows.bars[parties[rows]] // counts))
        waited = np.maximum(numbers(table["wait_ns"]), bubbles)[rows] // counts
        verdicts.append(
            _verdict(stages[rows], bubbles[rows] // counts, waited, bar, layout.captures[capture].stage_count)
        )
        limiting[rows] = stages[rows] == verdicts[-1][0]
    table = with_columns(table, limiting=limiting).take(sort_order(numbers(table["capture"]), stages, ranks))
    return Found(table, *max(verdicts, key=lambda verdict: verdict[0] is not None, default=(None, None, False)))


def _verdict(
    stages: Ints, bubbles: Ints, waits: Ints, bar: int, stage_count: int | None
) -> tuple[int | None, str, bool]:
    means = {stage: int(bubbles[rows].mean()) for stage, rows in rows_by_key(stages).items() if stage >= 0}
    usual = f"Ranks wait {duration(int(bubbles.mean()))} a step for other stages."
    if not means:
        return None, f"{usual} The stages are unknown. Upload each rank's profiler_metadata.json to see them.", False
    if len(means) < max(stage_count or 0, 2):
        return None, f"{usual} Upload a rank of every stage to see which one limits the pipeline.", False
    least = min(means, key=means.__getitem__)
    others = int(np.median([mean for stage, mean in means.items() if stage != least]))
    # A stage that waits for one of its own ranks has a short bubble too, but no more work than the others.
    if min(others - means[least], np.median(waits[stages != least]) - np.median(waits[stages == least])) < bar:
        return None, f"No stage stands out. {usual}", True
    rest = f"stage {1 - least} waits" if len(means) == 2 else "the others wait"
    detail = f"It waits {duration(means[least])} a step for other stages, and {rest} {duration(others)}."
    return least, f"Stage {least} limits the pipeline. {detail}", True
