"""Device tasks."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from npuscope.api.schemas.slices import Slice


class Task(BaseModel):
    id: int
    kind: Literal["compute", "communication", "other"]
    name: str
    start_ns: int
    duration_ns: int
    wait_ns: int | None = Field(description="Since the device's previous kernel or collective ended, on any stream.")
    run: int
    rank: int | None
    device_id: int | None
    stream_id: int | None
    task_id: int | None
    context_id: int | None
    model_id: int | None
    step: int | None
    global_task_id: int | None = Field(description="The vendor's id, which the runs of a static graph share.")
    task_type: str | None = Field(description="The core that ran it, such as `AI_CORE`.")
    runtime_type: str | None = Field(description="How it was launched, such as `KERNEL_AIVEC`.")
    op_type: str | None
    op_state: str | None
    hf32_eligible: bool | None
    block_num: int | None
    mix_block_dim: int | None = Field(description="Blocks on the second kind of core.")
    grid_dim: list[int] | None
    block_dim: list[int] | None = Field(description="Threads in a block of a SIMT kernel.")
    input_formats: list[str] | None
    input_data_types: list[str] | None
    input_shapes: list[list[int]] | None
    output_formats: list[str] | None
    output_data_types: list[str] | None
    output_shapes: list[list[int]] | None
    attr_info: str | None
    slice: int = Field(description="Its slice on the timeline.")


class GraphNode(BaseModel):
    graph: int
    node: int


class TaskDetails(Task):
    track: int
    depth: int
    pmu: dict[str, float] = Field(description="Hardware counters, under the vendor's CSV headers.")
    limiting_pipe: str | None = Field(description="Its busiest pipe, such as `aic_mte2`.")
    pipe_ratio: float | None = Field(description="How busy that pipe was, from 0 to 1.")
    args: dict[str, Any]
    host_calls: list[Slice] = Field(description="The calls that launched it, innermost first, across threads.")
    operator: Slice | None = Field(description="The framework operator among them.")
    call_stack: list[str] = Field(description="That operator's Python frames, innermost first.")
    node: GraphNode | None = Field(description="The node of the same name in a compiled graph of this profile.")
