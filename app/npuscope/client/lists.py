"""Gives a profile a method for each list that the services declare. `lists.pyi` has their types."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


@functools.cache
def _declared() -> dict[str, Any]:
    from npuscope.services.declarations import declared_lists

    return declared_lists()


def _remedy(name: str) -> str:
    if name.startswith("_"):  # Notebooks probe for such names, which must not load the services.
        return ""
    from npuscope.services.declarations import declared_questions

    paths = (one.path for one in declared_questions() if one.name == name)
    return next((f" That route is not a list. Call get({path!r}) for its JSON." for path in paths), "")


class Lists:
    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or name not in _declared():
            raise AttributeError(f"A profile has no {name!r}.{_remedy(name)}", name=name, obj=self)
        listing = _declared()[name]
        ids = inspect.Signature([inspect.Parameter(id, inspect.Parameter.POSITIONAL_OR_KEYWORD) for id in listing.ids])

        def method(*args: int, **filters: Any) -> Any:
            given = ids.bind(*args, **{id: filters.pop(id) for id in listing.ids if id in filters})
            return self.table(listing.path.format(**given.arguments), **filters)

        method.__name__ = method.__qualname__ = name
        method.__doc__, method.__signature__ = inspect.getdoc(listing.function), listing.signature()
        return method

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_declared()]
