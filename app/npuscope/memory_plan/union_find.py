"""Union-find."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)


class Groups(Generic[Item]):
    def __init__(self, joined: Iterable[tuple[Item, Item]]) -> None:
        self._parents: dict[Item, Item] = {}
        for one, other in joined:
            root, other_root = self._root(one), self._root(other)
            if root != other_root:
                self._parents[other_root] = root

    def of(self, items: Iterable[Item]) -> Iterable[list[Item]]:
        """The items by group. Groups and their items keep the given order."""
        groups: dict[Item, list[Item]] = {}
        for item in items:
            groups.setdefault(self._root(item), []).append(item)
        return groups.values()

    def _root(self, item: Item) -> Item:
        parents = self._parents
        while item in parents:
            parent = parents[item]
            parents[item] = item = parents.get(parent, parent)
        return item
