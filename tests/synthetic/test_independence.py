"""A writer that imports a decoder shares its mistakes, and then tests prove nothing."""

import re
from pathlib import Path


def test_writers_import_no_decoder():
    writers = {path.name: path.read_text() for path in Path(__file__).parent.glob("*.py")}
    imports_one = re.compile(r"^\s*(from|import) npuscope(\.decoders| import .*\bdecoders)\b", re.MULTILINE)
    assert "graph_writer.py" in writers
    assert [name for name, source in writers.items() if imports_one.search(source)] == []
