"""Groups profile files by the process that was profiled. Folders decide first, then file names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from npuscope.decoders.csv.header import KERNEL_DETAILS, OP_SUMMARY
from npuscope.decoders.database.read import DATABASES
from npuscope.decoders.environment import KIND as ENVIRONMENT
from npuscope.decoders.file_names import FRAMEWORK_OUTPUT, MSPROF_OUTPUT, named_rank, parse_name, written_by_msprof
from npuscope.decoders.msprof import identify as raw
from npuscope.decoders.msprof.identify import is_raw
from npuscope.decoders.profiler_info import KIND as PROFILER_INFO
from npuscope.decoders.trace.identify import KIND as TRACE
from npuscope.importer.unread import SUMMARY
from npuscope.schema.report import Report
from npuscope.schema.upload import Source, UploadedFile

Files = list[UploadedFile]

_RAW_FOLDERS = re.compile(r"(?:^|/)(?:(?:host|device_\d+)(?:/data)?|data|FRAMEWORK)$")
_MSPROF_FOLDERS = re.compile(rf"(?:^|/)(?:{MSPROF_OUTPUT}|(?:host|device_\d+)/(?:summary|timeline))$")
_FRAMEWORK_FOLDER = re.compile(rf"(?:^|/){FRAMEWORK_OUTPUT}$")
_PARTIAL_TRACE = re.compile(r"(?:^|/)(?:step_trace|msprof_tx)[\w]*\.json$|(?:^|/)(?:host|device_\d+)/timeline/")
_DESCRIPTIONS = (PROFILER_INFO, ENVIRONMENT)
_LONGEST_EXPORT = timedelta(hours=1)


def group_runs(files: Iterable[UploadedFile], report: Report) -> list[Source]:
    folders: dict[str, Files] = defaultdict(list)
    for file in files:
        folders[_run_folder(file)].append(file)
    runs = {folder: _split(folder, _without_partial_traces(found, report)) for folder, found in folders.items()}
    _adopt_nested_captures(runs)
    sources, supplied = [], _supplied_ranks([run for found in runs.values() for run in found])
    for folder, found in sorted(runs.items()):
        for run in found:
            if data := [file for file in run if file.kind not in _DESCRIPTIONS]:
                name = folder.rpartition("/")[2] if folder and len(found) == 1 else _name_of(data)
                sources.append(Source(name, tuple(run)))
                continue
            for file in run:
                reason = "It only describes a run, and none of that run's data could be read. Upload it with that data."
                is_loss = file.kind == PROFILER_INFO and named_rank(file) not in supplied
                report.skip(file.path, file.kind, reason, is_loss and not _has_named_loss(folder, report))
    return sources


def report_summaries_without_a_run(summaries: Files, runs: list[Source], report: Report) -> None:
    """A summary in a rank's folder shows that the rank was profiled, so its events should be there too."""
    with_runs = _folders_with_runs(runs)
    for file in summaries:
        folder = _run_folder(file)
        if not runs or (folder not in with_runs and (folder != _folder(file) or named_rank(file) is not None)):
            reason = "It is only a summary, and its run's events are missing. Upload it with its database or trace."
            report.skip(file.path, SUMMARY, reason, is_loss=not _has_named_loss(folder, report))


def clear_doubts(doubtful: Files, runs: list[Source], report: Report) -> None:
    """An unreadable `results.json` is no loss beside a run's own files. Beside `a.json`, or alone, it may be a run."""
    with_runs = _folders_with_runs(runs)
    renamed = {_place(file) for run in runs for file in run.files if not parse_name(file).stem}
    for file in doubtful:
        if _run_folder(file) in with_runs and _place(file) not in renamed:
            report.files[file.path].is_loss = False


def _place(file: UploadedFile) -> tuple[str, str]:
    return _folder(file), file.name.rpartition(".")[2].lower()


def _folders_with_runs(runs: list[Source]) -> set[str]:
    """Each folder that has a run in it, at any depth."""
    paths = [folder.split("/") for folder in {_folder(file) for run in runs for file in run.files}]
    return {"/".join(path[:depth]) for path in paths for depth in range(len(path) + 1)}


def _has_named_loss(folder: str, report: Report) -> bool:
    """One warning is enough for a rank's folder."""
    return bool(folder) and any(file.is_loss and path.startswith(f"{folder}/") for path, file in report.files.items())


def _supplied_ranks(runs: list[Files]) -> set[int | None]:
    """The ranks that have as many runs with data as descriptions, as after someone sorted files by kind."""
    described = Counter(named_rank(file) for run in runs for file in run if file.kind == PROFILER_INFO)
    with_data = Counter(
        rank for run in runs for rank in {named_rank(one) for one in run if one.kind not in _DESCRIPTIONS}
    )
    return {rank for rank, count in described.items() if rank is not None and with_data[rank] >= count}


def _folder(file: UploadedFile) -> str:
    return file.path.rpartition("/")[0]


def _run_folder(file: UploadedFile) -> str:
    """The file's folder, less the folders that the profiler makes inside one run."""
    if is_raw(file):
        return _RAW_FOLDERS.sub("", _folder(file))
    return _MSPROF_FOLDERS.sub("", _FRAMEWORK_FOLDER.sub("", _folder(file)))


def _name_of(files: Files) -> str:
    exports = [file for file in files if not is_raw(file)]
    return max(exports, key=lambda file: (file.kind in DATABASES, file.kind == TRACE)).name if exports else "capture"


def _without_partial_traces(files: Files, report: Report) -> Files:
    """msprof writes some lanes of its trace again as traces of their own."""
    complete = {file for file in files if file.kind == TRACE and parse_name(file).stem == "msprof"}
    kept = []
    for file in files:
        if complete and file.kind == TRACE and file not in complete and _PARTIAL_TRACE.search(file.path):
            report.skip(file.path, file.kind, "msprof's complete trace beside it holds the same events.")
        else:
            kept.append(file)
    return kept


def _split(folder: str, files: Files) -> list[Files]:
    """The runs in one folder. Files whose names carry the same label belong together."""
    is_capture = folder.rpartition("/")[2].startswith("PROF_") or any(
        is_raw(file) or _MSPROF_FOLDERS.search(_folder(file)) for file in files
    )
    main: Files = []
    timed: Files = []
    labelled: dict[str, Files] = defaultdict(list)
    for file in files:
        name = parse_name(file)
        from_this_capture = is_capture and name.stem and written_by_msprof(file)
        if is_raw(file) or from_this_capture or not (name.label or name.time):
            main.append(file)
        elif name.time:
            timed.append(file)
        else:
            labelled[name.label].append(file)
    others = [run for group in labelled.values() for run in _one_of_each_kind(group)] + list(_exports(timed))
    as_written = [run for run in others if any(parse_name(file).stem for file in run)]
    if len(as_written) == 1 and not _repeats_a_kind(main, as_written[0]):
        others.remove(as_written[0])
        main += as_written[0]
    runs = [run for run in (main, *others) if run]
    return [[file for run in runs for file in run]] if _complement_each_other(runs) else runs


def _one_of_each_kind(files: Files) -> list[Files]:
    """A label can be shared by chance, as by `a.json` and `a.trace`."""
    runs: dict[int, Files] = defaultdict(list)
    seen: Counter[tuple[str, int | None]] = Counter()
    for file in files:
        slot = (file.kind, parse_name(file).slice)
        runs[seen[slot]].append(file)
        seen[slot] += 1
    return list(runs.values())


def _exports(files: Files) -> Iterator[Files]:
    """Loose msprof files, export by export. One export takes minutes at most, and writes each kind once."""
    export: Files = []
    slots: set[tuple[str, str, int | None]] = set()
    previous = moment = datetime.min
    for file in sorted(files, key=lambda file: parse_name(file).time):
        name = parse_name(file)
        with suppress(ValueError):
            moment = datetime.strptime(name.time[:14], "%Y%m%d%H%M%S")
        slot = (file.kind, name.label, name.slice)
        if export and (slot in slots or moment - previous > _LONGEST_EXPORT):
            yield export
            export, slots = [], set()
        export.append(file)
        slots.add(slot)
        previous = moment
    if export:
        yield export


def _repeats_a_kind(*runs: Files) -> bool:
    counts = Counter(kind for run in runs for kind in {file.kind for file in run})
    return any(count > 1 for count in counts.values())


def _complement_each_other(runs: list[Files]) -> bool:
    """Whether renamed files, such as `step5.json` and `kernels.csv`, can be one run with none displacing another."""
    files = [file for run in runs for file in run]
    found = {file.kind for file in files}
    return not (
        any(is_raw(file) or file.kind in DATABASES for file in files)
        or {KERNEL_DETAILS, OP_SUMMARY} <= found
        or _repeats_a_kind(*runs)
        or len({named_rank(file) for file in files} - {None}) > 1
    )


def _adopt_nested_captures(runs: dict[str, list[Files]]) -> None:
    """Moves each capture's folder into the framework run that it lies in."""
    nested: dict[str, list[str]] = defaultdict(list)
    for folder, found in runs.items():
        parent, _, name = folder.rpartition("/")
        # A capture's folder may have been renamed, and its metadata still marks it.
        is_capture = name.startswith("PROF_") or any(file.kind == raw.METADATA for run in found for file in run)
        if is_capture and folder and parent in runs and found:
            nested[parent].append(folder)
    for parent, captures in nested.items():
        owners = [run for run in runs[parent] if any(map(_is_from_framework, run))]
        if len(owners) == 1 and (len(captures) == 1 or any(map(_marks_rank_folder, owners[0]))):
            # A framework parses one capture. Any earlier ones in its folder stay runs of their own.
            owners[0] += runs[max(captures)].pop(0)


def _marks_rank_folder(file: UploadedFile) -> bool:
    return file.kind in (raw.FRAMEWORK, PROFILER_INFO) or bool(_FRAMEWORK_FOLDER.search(_folder(file)))


def _is_from_framework(file: UploadedFile) -> bool:
    return _marks_rank_folder(file) or bool(parse_name(file).stem and not written_by_msprof(file))
