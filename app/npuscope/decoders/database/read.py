"""Decodes a SQLite export of msprof, torch_npu or MindSpore. The frameworks add tables to msprof's."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import shifted
from npuscope.decoders.database import counters, tasks
from npuscope.decoders.database import host as db_host
from npuscope.decoders.database import labels as db_labels
from npuscope.decoders.database import memory as db_memory
from npuscope.decoders.database.sqlite import DAMAGED, Columns, Database, open_database
from npuscope.errors import BadInput
from npuscope.schema.args import Args
from npuscope.schema.part import Device, Part, merge_parts, used_devices
from npuscope.schema.report import Report
from npuscope.schema.upload import DecodeContext, UploadedFile

_TABLES: dict[str, Columns] = {
    **db_labels.TABLES,
    **db_host.TABLES,
    **tasks.TABLES,
    **db_memory.TABLES,
    **counters.TABLES,
    "NPU_INFO": {"id": "integer", "name": "text"},
    "RANK_DEVICE_MAP": {"rankId": "integer", "deviceId": "integer"},
}

# Metadata that is not served, figures that are computed again, and what MindStudio Insight leaves behind.
_NO_EVENTS = (
    "ENUM_", "META_DATA", "HOST_INFO", "SESSION_TIME_INFO", "OVERLAP_ANALYSIS", "STATUS_INFO", "CONNECTIONCATS",
    "SQLITE_", "_",
)  # fmt: skip


def decode_databases(files: Sequence[UploadedFile], context: DecodeContext) -> Part:
    """Usually one file; early releases wrote one per device."""
    return merge_parts([_decode(file, context) for file in files])


def _decode(file: UploadedFile, context: DecodeContext) -> Part:
    report = context.report
    with open_database(file, context) as database:
        database.prefetch(_TABLES)
        labels = db_labels.Labels(database)
        if "STRING_IDS" in database.damaged:
            raise BadInput(DAMAGED)
        host = db_host.read_host(database, labels, report)
        context.progress(0.5)
        device = tasks.read_tasks(database, labels, host, report)
        context.progress(0.9)
        memory = db_memory.read_memory(database, labels, report)
        part = merge_parts([host.part, memory, *counters.read_counters(database, labels)])
        part.tasks = shifted(device.tasks, {"args": len(Args(part.args))})
        part.args = pa.concat_tables([part.args, device.args])
        _identify_run(part, database)
        _report_tables(database, file, report)
    if part.is_empty:
        raise BadInput(DAMAGED if database.damaged else "The database has no events. Check that the profiled code ran.")
    return part


def _identify_run(part: Part, database: Database) -> None:
    """NPU_INFO can list every device of the machine, so only those with data are kept."""
    chips = database.read("NPU_INFO")
    spaced = pc.replace_substring_regex(chips["name"], r"^Ascend(\d)", r"Ascend \1")
    names = dict(zip(chips["id"].to_pylist(), spaced.to_pylist(), strict=True))
    part.devices = [Device(device, names.get(device)) for device in used_devices(part)]
    ranks = {rank for rank in database.read("RANK_DEVICE_MAP")["rankId"].unique().to_pylist() if rank is not None}
    part.rank = ranks.pop() if len(ranks) == 1 and 0 <= min(ranks) < 1 << 31 else None


def _report_tables(database: Database, file: UploadedFile, report: Report) -> None:
    for table in database.damaged:
        message = f"The table {table} of {file.name} is damaged and was left out. Copy or export the database again."
        report.note("damaged-table", "error", message)
    for table in database.tables.keys() - _TABLES.keys():
        if not table.startswith(_NO_EVENTS) and database.has_rows(table):
            report.note("unread-table", "info", f"The database table {table[:80]} is not read.")
