"""Decodes a SQLite export of msprof, torch_npu or MindSpore. The frameworks add tables to msprof's."""

import re
import sqlite3

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from npuscope.columns.arrays import shifted
from npuscope.decoders import environment
from npuscope.decoders.database import counters, tasks
from npuscope.decoders.database import host as db_host
from npuscope.decoders.database import labels as db_labels
from npuscope.decoders.database import memory as db_memory
from npuscope.decoders.database.sqlite import DAMAGED, MAGIC, Columns, Database, open_database, stored_tables
from npuscope.decoders.job import ascend_job
from npuscope.errors import BadInput
from npuscope.schema.args import Args
from npuscope.schema.part import Part, merge_parts, used_devices
from npuscope.schema.report import Report
from npuscope.schema.rows import Device
from npuscope.schema.upload import DecodeContext, Files, UploadedFile

_TABLES: dict[str, Columns] = {
    **db_labels.TABLES,
    **db_host.TABLES,
    **tasks.TABLES,
    **db_memory.TABLES,
    **counters.TABLES,
    "META_DATA": {"name": "text", "value": "text"},
    "NPU_INFO": {"id": "integer", "name": "text"},
    "RANK_DEVICE_MAP": {"rankId": "integer", "deviceId": "integer"},
}

# Metadata that is not served, figures that are computed again, and what MindStudio Insight leaves behind.
_NO_EVENTS = (
    "ENUM_", "HOST_INFO", "SESSION_TIME_INFO", "OVERLAP_ANALYSIS", "STATUS_INFO", "CONNECTIONCATS",
    "SQLITE_", "_",
)  # fmt: skip


OF_FRAMEWORK, OF_MSPROF = DATABASES = ("framework_database", "database")
_FRAMEWORK_TABLES = {
    "PYTORCH_API": {"startns", "endns", "name"},
    "OP_MEMORY": {"size", "allocationtime"},
    "MEMORY_RECORD": {"timestamp", "totalallocated"},
}
_MSPROF_TABLES = {
    "TASK": {"startns", "endns"},
    "CANN_API": {"startns", "endns", "name"},
    "COMMUNICATION_OP": {"startns", "endns", "opname"},
    "MSTX_EVENTS": {"startns", "message"},
    "NPU_OP_MEM": {"addr", "size"},
    "NPU_MEM": {"hbm", "timestampns"},
    "NPU_MODULE_MEM": {"moduleid", "totalreserved"},
    "SESSION_TIME_INFO": {"starttimens"},
}
_FRAMEWORK_NAME = re.compile(r"ascend_(pytorch|mindspore)_profiler.*\.db", re.IGNORECASE)
_MSPROF_NAME = re.compile(r"msprof(_\d+)?\.db", re.IGNORECASE)


def identify(file: UploadedFile, head: bytes) -> str | None:
    if not head.startswith(MAGIC):
        return None
    kind = OF_FRAMEWORK if _FRAMEWORK_NAME.fullmatch(file.name) else OF_MSPROF
    try:
        found = stored_tables(file.location)
    except sqlite3.Error:  # it is claimed by its name alone, so that the decoder can say what is wrong with it
        return kind if kind == OF_FRAMEWORK or _MSPROF_NAME.match(file.name) else None

    def holds(signatures: dict[str, set[str]]) -> bool:
        return any(name in found and columns <= found[name].columns.keys() for name, columns in signatures.items())

    return OF_FRAMEWORK if holds(_FRAMEWORK_TABLES) else kind if holds(_MSPROF_TABLES) else None


def decode(files: Files, context: DecodeContext) -> Part:
    """Usually one file; early releases wrote one per device."""
    return replace(merge_parts([_decode(file, context) for file in files]), name=files[0].name)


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
    part.rank = ranks.pop() if len(ranks) == 1 else None
    stated = database.read("META_DATA")
    facts = dict(zip(stated["name"].to_pylist(), stated["value"].to_pylist(), strict=True))
    part.environment = environment.performance_settings(facts.get(environment.KEY))
    part.job = ascend_job(facts)


def _report_tables(database: Database, file: UploadedFile, report: Report) -> None:
    for table in database.damaged:
        report.note("damaged-table", table=table, file=file.path)
    for table in database.tables.keys() - _TABLES.keys():
        if not table.startswith(_NO_EVENTS) and database.has_rows(table):
            report.note("unread-table", table=table[:80])
