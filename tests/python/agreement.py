"""Holds SQL, the routes and both Python forms to each other."""

import json

from npuscope.errors import BadRequest, NotFound
from npuscope.services.declarations import declared_lists
from npuscope.sql.tables import table_names

SAMPLED = 200
DOWNLOAD_ONLY = {"rank", "process", "track_name", "unit"}
"""The files of slices and counters repeat these from `tracks`."""


def check_agreement(local, remote):
    assert local.summary == remote.summary
    in_sql = {listing.name: name for name, listing in table_names().lists.items()} | {"curve": "totals"}
    owners = {
        "pool": local.sql("SELECT id FROM pools WHERE NOT is_sum LIMIT 3")["id"].to_pylist(),
        "graph": local.graphs()["id"].to_pylist()[:3],
    }
    for name, listing in declared_lists().items():
        for ids in [(number,) for number in owners[listing.ids[0]]] if listing.ids else [()]:
            try:
                table = getattr(local, name)(*ids, sort="id")
            except (BadRequest, NotFound):
                assert ids, f"{name} has no answer"  # Only a list under a pool or a graph may not apply.
                continue
            assert table == getattr(remote, name)(*ids, sort="id"), name
            if name == "curve":  # `totals` in SQL, where ids run through all pools
                table = table.drop_columns("id")
            where = f"WHERE {listing.ids[0]} = {ids[0]}" if ids else ""
            query = f"FROM {in_sql.get(name, name)} {where} ORDER BY id"
            queried = local.sql(query)
            assert queried == remote.sql(query), name
            for column in set(table.column_names) - (DOWNLOAD_ONLY if name in ("slices", "counters") else set()):
                assert queried[column].to_pylist() == table[column].to_pylist(), (name, column)
            if listing.reply:
                route = listing.path.format(**dict(zip(listing.ids, ids, strict=True)))
                _check_page(remote.get(route, sort="id", limit=SAMPLED), queried, name)
    _check_slices(local, remote)


def _check_page(page, queried, name):
    """Values that the route parses or looks up, such as shapes, have another type in SQL."""
    assert page["total"] == len(queried), name
    for item, row in zip(page["items"], queried.slice(0, SAMPLED).to_pylist(), strict=True):
        alike = [key for key in item.keys() & row.keys() if type(item[key]) is type(row[key]) or item[key] is None]
        assert {key: item[key] for key in alike} == {key: row[key] for key in alike}, name


def _check_slices(local, remote):
    for row in local.sql("SELECT id, args, parent FROM slices ORDER BY hash(id) LIMIT 20").to_pylist():
        details = remote.get(f"/slices/{row['id']}")
        assert row["parent"] == details["parent"]
        assert json.loads(row["args"]).keys() - {"Call stack"} == details["args"].keys() - {"Call stack"}
    differing = "SELECT count(*) AS n FROM tasks JOIN slices ON slices.id = tasks.slice WHERE tasks.args != slices.args"
    assert local.sql(differing)["n"].to_pylist() == [0]
