"""The environment variables that a run recorded."""

from npuscope.decoders import environment
from npuscope.storage.profile import Profile

RECORD_SETTINGS = "Upload `profiler_metadata.json`, which `torch_npu.profiler` writes beside its output."


def has_settings(profile: Profile) -> bool:
    """Variables that are not set leave no row, so the file that would list them counts too."""
    files = profile.manifest.report.files.values()
    return len(profile.tables["settings"]) > 0 or any(file.used and file.kind == environment.KIND for file in files)


def runs_with(profile: Profile, name: str, *values: str) -> list[int]:
    """The runs in which the variable had one of the values."""
    settings = profile.tables["settings"].to_pylist()
    return sorted({row["run"] for row in settings if row["name"] == name and row["value"].strip() in values})


def ranks_of(profile: Profile, runs: list[int]) -> list[int]:
    return sorted({rank for run in runs if (rank := profile.runs[run].rank) is not None})
