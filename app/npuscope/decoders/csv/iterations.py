"""The iterations that a device counted, from msprof's step_trace."""

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import stacked
from npuscope.decoders.csv.table import CsvTable, read_tables
from npuscope.decoders.file_names import named_device
from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.schema.report import Report
from npuscope.schema.upload import DecodeContext, Files


def decode_iterations(files: Files, context: DecodeContext) -> Part:
    return Part(
        files[0].name, steps=stacked(read_tables(files, context, lambda table: _iterations(table, context.report)))
    )


def _iterations(table: CsvTable, report: Report) -> pa.Table:
    """The last iteration of a capture can lack its end. It is no step, and no task is lost with it."""
    ends = table.times("iterationend")
    columns = {
        "step": table.integers("iterationid"),
        "start_ns": pc.subtract(ends, table.durations("iterationtime")),
        "end_ns": ends,
        "device_id": table.devices().fill_null(named_device(table.file.path) or 0),
    }
    rows = pa.table(columns)
    report.note("untimed-iterations", len(rows) - 1 - len(rows[:-1].drop_null()), file=table.file.path)
    return tables.build(tables.STEPS, rows.drop_null())
