"""Keeps users' text from running as a formula when a CSV file is opened."""

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import relabel

_FORMULA = r"^(\s*[=+\-@]|[\t\r\n])"


def without_formulas(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return relabel(values, without_formulas)
    is_text = values.type in (pa.string(), pa.large_string())
    return pc.replace_substring_regex(values, _FORMULA, r"'\1") if is_text else values
