"""Answers a route with no server, exactly as the API would."""

import functools
import re
from collections.abc import Iterable
from typing import Any, TypeVar, get_origin

import orjson
import pyarrow as pa
from pydantic import BaseModel, TypeAdapter, ValidationError

from npuscope.errors import BadRequest, NotFound
from npuscope.limits import Limits
from npuscope.schema.json_values import Row
from npuscope.services.declarations import Question, declared_lists, declared_questions
from npuscope.services.paging import PageQuery, Query
from npuscope.services.table_export import whole_table
from npuscope.storage.profile import Profile

Declared = TypeVar("Declared", bound=Question[..., Any])
Model = TypeVar("Model", bound=BaseModel)

_adapter = functools.cache(TypeAdapter)


def reply(profile: Profile, route: str, parameters: Row, limits: Limits) -> Row:
    question, ids = _find((one for one in declared_questions() if one.reply), route)
    taken = question.parameters()
    others = {"query": _parsed(taken.get("query", Query), parameters), "limits": limits}
    answer = question.answer(profile, **ids, **{name: value for name, value in others.items() if name in taken})
    return _as_json(answer, None if question.has_arrays else question.reply)


def table(profile: Profile, route: str, filters: Row) -> pa.Table:
    listing, ids = _find(declared_lists().values(), route)
    query = _parsed(listing.download_query, filters)
    return whole_table(listing.download(profile, query=query, **ids), query.sort)


def comparison(base: Profile, candidate: Profile, options: Row) -> Row:
    from npuscope.services.compare import CompareOptions, Comparison, compare

    class Options(CompareOptions, PageQuery):
        pass

    query = _parsed(Options, options)
    return _as_json(compare(base, candidate, query).page(query), Comparison)


def _find(questions: Iterable[Declared], route: str) -> tuple[Declared, dict[str, int]]:
    paths = {question.path: question for question in questions}
    for path, question in paths.items():
        if match := re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>-?[0-9]+)", path), f"/{route.lstrip('/')}"):
            return question, {name: int(value) for name, value in match.groupdict().items()}
    raise NotFound(f"There is no route {route!r}. Use one of: {', '.join(sorted(paths))}.")


def _parsed(model: type[Model], parameters: Row) -> Model:
    fields = model.model_fields
    if unknown := sorted(parameters.keys() - fields.keys()):
        raise BadRequest(f"The query takes no {unknown[0]!r}. It takes: {', '.join(fields) or 'nothing'}.")
    lone = [name for name, value in parameters.items() if not isinstance(value, list | tuple)]
    lists = {name: [parameters[name]] for name in lone if get_origin(fields[name].annotation) is list}
    try:
        return model.model_validate(parameters | lists)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, fault['loc']))!r} in the query: {fault['msg']}." for fault in error.errors()]
        raise BadRequest(" ".join(faults)) from None


def _as_json(answer: Any, reply_type: Any) -> Row:
    if reply_type is None:
        text = orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)
    else:
        adapter = _adapter(reply_type)
        text = adapter.dump_json(adapter.validate_python(answer, from_attributes=True), by_alias=True)
    parsed: Row = orjson.loads(text)
    return parsed
