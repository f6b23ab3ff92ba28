"""Device tasks."""

from typing import Literal

from pydantic import BaseModel, Field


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
