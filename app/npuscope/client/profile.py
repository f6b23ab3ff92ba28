"""What a profile can be asked, whether it lies in local files or on a server."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

from npuscope.client.lists import Lists

if TYPE_CHECKING:
    import pyarrow as pa

MOST_COMPARED = 10_000


class Profile(Lists, ABC):
    """Each list of the HTTP API is a method that gives a `pyarrow.Table`, such as `operators(by="name")`."""

    id: str
    name: str
    summary: dict[str, Any]
    """Its `complete`, `counts`, `runs`, `ranks`, `devices`, `origin_ns` and `duration_ns`."""

    @property
    def complete(self) -> bool:
        """False if something that could hold events was not read. `get("/report")` says what."""
        return bool(self.summary["complete"])

    @abstractmethod
    def get(self, route: str, /, **parameters: Any) -> dict[str, Any]:
        """The JSON reply of a route under the profile, such as `get("/tasks/3")` or `get("/gaps", limit=5)`."""

    @abstractmethod
    def table(self, route: str, /, **filters: Any) -> pa.Table:
        """Every row of a list that passes the filters. `table("/tasks", rank=0)` is `tasks(rank=0)`."""

    @abstractmethod
    def sql(self, query: str, *, limit: int | None = None) -> pa.Table:
        """The whole result of one SELECT, or its first `limit` rows."""

    @abstractmethod
    def schema(self, table: str | None = None) -> dict[str, Any]:
        """The tables that `sql` can read, and example queries. A table that is named always has its columns."""

    @abstractmethod
    def compare(self, candidate: Profile, **options: Any) -> dict[str, Any]:
        """The reply of `/compare`, with this profile as the base. Both are local, or both are on one server."""

    @abstractmethod
    def close(self) -> None:
        """Frees what the profile holds. Tables that it gave stay valid."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}={count:_}" for name, count in self.summary["counts"].items() if count)
        return f"<npuscope.Profile {self.name!r}: {'' if self.complete else 'INCOMPLETE, '}{counts}>"


def given(parameters: dict[str, Any]) -> dict[str, Any]:
    """None stands for a parameter that was left out."""
    return {name: value for name, value in parameters.items() if value is not None}
