"""Joining items into groups."""

from collections.abc import Sequence


class Groups:
    """Items from 0, in groups that can be joined."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))

    def of(self, item: int) -> int:
        while (parent := self._parents[item]) != item:
            self._parents[item], item = self._parents[parent], parent
        return item

    def join(self, first: int, second: int) -> None:
        lower, higher = sorted((self.of(first), self.of(second)))
        self._parents[higher] = lower

    def join_alike(self, keys: Sequence[object]) -> None:
        """A key of None joins nothing."""
        firsts: dict[object, int] = {}
        for item, key in enumerate(keys):
            if key is not None:
                self.join(item, firsts.setdefault(key, item))

    def numbers(self) -> list[int]:
        return [self.of(item) for item in range(len(self._parents))]

    def members(self) -> list[list[int]]:
        by_group: dict[int, list[int]] = {}
        for item, number in enumerate(self.numbers()):
            by_group.setdefault(number, []).append(item)
        return list(by_group.values())
