"""Which classes are leaf, and which are disease."""

from collections.abc import Sequence
from dataclasses import dataclass

from lesionkit.errors import InputError

LEAF = "leaf"
LEAF_NAMES = {LEAF, "healthy"}
IGNORED_NAMES = {"background", "_background_", "__ignore__"}


def name_key(class_name: str) -> str:
    return class_name.strip().casefold()


@dataclass(frozen=True)
class Roles:
    """Class names by role. `lesion` is None when there are several candidates and nobody has chosen."""

    leaf: tuple[str, ...]
    lesion: tuple[str, ...] | None
    non_leaf: tuple[str, ...]  # the lesion classes and any other objects, in their first order

    @classmethod
    def assign(
        cls, class_names: Sequence[str], leaf_classes: Sequence[str] = (), lesion_classes: Sequence[str] = ()
    ) -> "Roles":
        usable = [name for name in class_names if name_key(name) not in IGNORED_NAMES]
        named = _pick(leaf_classes, usable)
        leaf = tuple(name for name in usable if name in named or name_key(name) in LEAF_NAMES)
        rest = tuple(name for name in usable if name not in leaf)
        lesion = _pick(lesion_classes, rest) or (rest if len(rest) <= 1 else None)
        return cls(leaf, lesion, rest)

    @property
    def other(self) -> tuple[str, ...]:
        return tuple(name for name in self.non_leaf if name not in (self.lesion or ()))

    def require_lesion(self) -> tuple[str, ...]:
        if self.lesion is None:
            raise InputError(
                f"Several classes could be disease: {', '.join(self.other)}. "
                "Name them with --lesion-class NAME..., or give --lesion-class all."
            )
        if not self.lesion:
            raise InputError("There is no lesion class, so severity is unknown. Use labels or a model that has one.")
        return self.lesion


def _pick(wanted: Sequence[str], available: Sequence[str]) -> tuple[str, ...]:
    keys = {name_key(name) for name in ([wanted] if isinstance(wanted, str) else wanted)}
    if keys == {"all"}:
        return tuple(available)
    if unknown := keys - {name_key(name) for name in available}:
        raise InputError(f"No class is called '{min(unknown)}'. Choose from: {', '.join(available)}.")
    return tuple(name for name in available if name_key(name) in keys)
