"""What memory counters are called, whichever file they came from."""

from npuscope.schema.part import WHOLE_DEVICE, WHOLE_PROCESS

MEMORY, MODULE_MEMORY = "Memory", "Module memory"
SCOPE_NAMES: dict[str | None, str] = {WHOLE_PROCESS: "Process", WHOLE_DEVICE: "Device"}
"""By the counter's role, in the order in which the collector numbers the scopes."""
