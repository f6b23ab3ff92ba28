"""Rows chosen from a table, which a list pages and a download streams."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from app.model.columns import Ints, Mask
from app.services.paging import PageQuery, Row, page, page_rows


class Selection(NamedTuple):
    table: pa.Table
    conditions: Sequence[Mask] = ()
    default_sort: str | None = None

    def page(self, query: PageQuery) -> Row:
        return page(self.table, query.model_copy(update={"sort": query.sort or self.default_sort}), *self.conditions)

    def rows(self, sort: str | None) -> Ints:
        everything = PageQuery.model_construct(limit=len(self.table), sort=sort or self.default_sort)
        return page_rows(self.table, everything, *self.conditions)[0]
