import numpy as np
import pyarrow as pa
import pytest

from npuscope.errors import BadRequest
from npuscope.services.paging import PageQuery, Selection, containing, equal_to, records


@pytest.mark.parametrize("sort", [None, "-id", "number", "-number", "ratio", "-ratio", "word", "-word", "flag"])
@pytest.mark.parametrize("seed", range(4))
def test_pages_join_up_to_the_filtered_and_sorted_table(seed, sort):
    random = np.random.default_rng(seed)
    choices = {
        "number": [None, -3, 0, 7, 2**52],
        "ratio": [None, -0.5, 0.25],
        "word": [None, "b", "Ab", "aB", "c"],
        "flag": [True, False],
    }
    table = pa.table(
        {name: [values[pick] for pick in random.integers(0, len(values), 90)] for name, values in choices.items()}
    )
    table = table.set_column(2, "word", table["word"].dictionary_encode())
    rows = [{"id": number} | row for number, row in enumerate(table.to_pylist())]
    conditions = []
    if seed % 2:
        conditions = [containing(table["word"], "B"), equal_to(table["flag"], True)]
        rows = [row for row in rows if "b" in (row["word"] or "").lower() and row["flag"]]
    field = (sort or "id").removeprefix("-")
    known = sorted(
        (row for row in rows if row[field] is not None), key=lambda row: row[field], reverse="-" in (sort or "")
    )
    found, reply = [], {"next": "0"}
    while reply["next"]:
        reply = Selection(table, conditions).page(PageQuery(limit=7, cursor=reply["next"], sort=sort))
        found += reply["items"]
        assert reply["total"] == len(rows)
    assert found == known + [row for row in rows if row[field] is None]


def test_an_unknown_sort_field_lists_the_known_ones():
    with pytest.raises(BadRequest, match="id, size"):
        Selection(pa.table({"size": [1]})).page(PageQuery(sort="-weight"))


def test_no_integer_is_served_rounded():
    assert records(pa.table({"size": [2**53, 2**53 + 1]}), [0, 1]) == [
        {"id": 0, "size": 2**53},
        {"id": 1, "size": None},
    ]
