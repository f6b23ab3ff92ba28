"""Declares the questions that can be asked about a profile. The routes, the Python methods and the SQL tables are
made from these declarations.

A declared function takes `profile`, then the ids that its path names, then `query` if it has parameters. It may also
take `limits`. Its name is the operation id and its docstring is the description. It can still be called directly.
"""

import functools
import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, ParamSpec, TypeVar, cast

import pyarrow as pa
from pydantic import BaseModel, Field, TypeAdapter, create_model

from npuscope import services
from npuscope.schema.json_values import Row
from npuscope.schema.tables import optional
from npuscope.services.alignment import as_asked
from npuscope.services.paging import LARGEST_PAGE, PageQuery, Selection, Sort
from npuscope.storage.profile import Profile

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Model = TypeVar("Model", bound=BaseModel)

_PYTHON_TYPES = {pa.bool_(): bool, pa.float64(): float, pa.int32(): int, pa.int64(): int}
_ARROW_TYPES = {"boolean": pa.bool_(), "number": pa.float64(), "integer": pa.int64()}


@dataclass(frozen=True)
class Question(Generic[Arguments, Result]):
    function: Callable[Arguments, Result]
    path: str
    """Relative to the profile, such as `/graphs/{graph}`."""
    reply: Any
    """The type of the JSON reply. A list without one can only be downloaded."""
    tag: str
    """Its section in the API reference."""
    has_arrays: bool = False
    """The reply holds numpy arrays, and is sent without being validated."""

    @property
    def name(self) -> str:
        """Its name in Python and SQL: the last word of its path."""
        return self.path.rpartition("/")[2].replace("-", "_")

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self.function(*args, **kwargs)

    def parameters(self) -> dict[str, Any]:
        """The name and type of each argument of `answer`."""
        return {name: parameter.annotation for name, parameter in inspect.signature(self.function).parameters.items()}

    def answer(self, *args: Any, **arguments: Any) -> Any:
        return self._ask(*args, **arguments)

    def _ask(self, profile: Profile, *args: Any, **arguments: Any) -> Result:
        function: Callable[..., Result] = self.function
        return function(as_asked(profile, arguments.get("query")), *args, **arguments)


@dataclass(frozen=True)
class Listing(Question[Arguments, Selection]):
    """A question whose answer is a table. Its function selects the rows, and its `query` is a `Filter`."""

    limit: int = 100

    @property
    def filter(self) -> Any:
        return super().parameters()["query"]

    @property
    def ids(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)

    @functools.cached_property
    def row_schema(self) -> pa.Schema:
        """The fields of an item, with their descriptions. A nested value counts as text."""
        if not self.reply:
            return pa.schema([optional("id", pa.int64())])
        page = TypeAdapter(self.reply).json_schema(mode="serialization")
        item = page["$defs"][page["properties"]["items"]["items"]["$ref"].rpartition("/")[2]]
        kinds = {name: field.get("anyOf", [field])[0].get("type") for name, field in item["properties"].items()}
        return pa.schema(
            optional(name, _ARROW_TYPES.get(kinds[name], pa.string()), field.get("description", ""))
            for name, field in item["properties"].items()
        )

    def download(self, *args: Any, **arguments: Any) -> Selection:
        return replace(self._ask(*args, **arguments), row_schema=self.row_schema)

    @functools.cached_property
    def download_query(self) -> Any:
        """The parameters that choose and order all its rows."""
        return create_model("Query", __base__=self.filter, sort=(Sort, None))

    def signature(self) -> inspect.Signature:
        """That of its Python method."""
        parameter = inspect.Parameter
        ids = [parameter(name, parameter.POSITIONAL_OR_KEYWORD, annotation=int) for name in self.ids]
        filters = [
            parameter(
                name,
                parameter.KEYWORD_ONLY,
                default=parameter.empty if field.is_required() else field.default,
                annotation=field.annotation,
            )
            for name, field in self.download_query.model_fields.items()
        ]
        return inspect.Signature([*ids, *filters], return_annotation=pa.Table)

    def parameters(self) -> dict[str, Any]:
        limit = (int, Field(self.limit, ge=1, le=LARGEST_PAGE))
        return super().parameters() | {"query": create_model("Query", __base__=(self.filter, PageQuery), limit=limit)}

    def answer(self, *args: Any, **arguments: Any) -> Row:
        return self._ask(*args, **arguments).page(arguments["query"])


def question(
    path: str, reply: Any, *, tag: str, has_arrays: bool = False
) -> Callable[[Callable[Arguments, Row]], Question[Arguments, Row]]:
    """Declares a route that gives one JSON object."""
    return lambda function: Question(function, path, reply, tag, has_arrays)


def listing(
    path: str, page: Any = None, *, tag: str = "downloads", limit: int = 100
) -> Callable[[Callable[Arguments, Selection]], Listing[Arguments]]:
    """Declares a list: a paged route whose reply is a `page`, such as `Page[Task]`, and its CSV and Parquet files."""
    return lambda function: Listing(function, path, page, tag, limit=limit)


def row_of(table: pa.Schema, columns: Sequence[str]) -> Callable[[type[Model]], type[Model]]:
    """Gives a row type an `id` and these columns of a stored table, with their types and descriptions.

    The class lists only its extra fields, and the columns that it serves as another type than they are stored.
    """

    def complete(model: type[Model]) -> type[Model]:
        fields: dict[str, Any] = {name: (field.annotation, field) for name, field in model.model_fields.items()}
        stored: dict[str, Any] = {"id": fields.pop("id", int)}
        for column in map(table.field, columns):
            kind = _PYTHON_TYPES.get(column.type, str)
            served = fields.pop(column.name, [kind | None if column.nullable else kind])[0]
            stored[column.name] = (served, Field(description=(column.metadata or {}).get(b"doc", b"").decode() or None))
        return cast(type[Model], create_model(model.__name__, __doc__=model.__doc__, **stored, **fields))

    return complete


def declared_questions() -> list[Question[..., Any]]:
    """Every question and list in the modules of this package."""
    names = [f"{services.__name__}.{module.name}" for module in pkgutil.iter_modules(services.__path__)]
    return [
        value
        for name in names
        for value in vars(importlib.import_module(name)).values()
        if isinstance(value, Question) and value.function.__module__ == name
    ]


def declared_lists() -> dict[str, Listing[...]]:
    lists = (one for one in declared_questions() if isinstance(one, Listing))
    return {one.name: one for one in sorted(lists, key=lambda one: one.name)}
