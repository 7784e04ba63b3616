"""Which class each value or colour in a set of masks stands for."""

import re
from pathlib import Path

import msgspec

from lesionkit.data.labels.folder import bytes_of
from lesionkit.data.labels.label_set import Label, LabelledPhoto, LabelSet
from lesionkit.data.labels.mask_values import BLACK, WHITE, Colour, MaskPicture, Value
from lesionkit.data.text import text_of
from lesionkit.errors import InputError
from lesionkit.roles import IGNORED_NAMES, name_key

CLASSES_FILE = "classes.txt"
NAME_FILES = (CLASSES_FILE, "labelmap.txt", "*_names.txt", "labels.txt", "*classes.csv", "class_dict.csv", "run.json")
NOTHING_NAMES = {*IGNORED_NAMES, "bg", "none", "void", "unlabeled", "unlabelled"}
VOID_INDEX = 255

Names = dict[int | Colour, str]


class _Run(msgspec.Struct):
    classes: list[str]


def label_values(labels: LabelSet, group: list[tuple[LabelledPhoto, MaskPicture]], name_file: Path | None) -> None:
    """Give a class to each value in the masks that share a list of names."""
    values = [value for _, mask in group for value in mask.values]
    names = _listed_names(name_file, values) if name_file else {}
    by_colour = any(isinstance(key, tuple) for key in names) and all(
        value.colour in names or value.index == VOID_INDEX for value in values
    )
    if not by_colour and not _indices_are_sound(values):
        by_colour, names = True, {key: name for key, name in names.items() if isinstance(key, tuple)}

    def key_of(value: Value) -> int | Colour:
        return value.colour if by_colour or value.index is None else value.index

    keys = set(map(key_of, values))
    # VOC's 255 is no class. In a grey mask it may be the brightest class, unless the list has none left for it.
    is_voc = any(mask.has_palette for _, mask in group) and all(
        v.colour != WHITE for v in values if v.index == VOID_INDEX
    )
    has_void = len(keys - {0, BLACK}) > 1 and (is_voc or (bool(names) and names.keys() - {0} <= keys))
    void = {key_of(value) for value in values if value.index == VOID_INDEX and has_void} - names.keys()
    if void:
        labels.notes.append(f"The masks' value {VOID_INDEX} is taken to mean no class.")
    if not names:
        white_share = sum(value.border_share for value in values if value.colour == WHITE) / len(group)
        names = _made_up_names(labels, keys - void, on_white=white_share > 0.5 and not void)
    elif len(classes := set(names.values()) - NOTHING_NAMES) == 1 and len(painted := keys - {0, BLACK}) == 1:
        names |= dict.fromkeys(painted - names.keys(), classes.pop())  # such as 255 for class 1
    if unnamed := keys - names.keys() - void - {0, BLACK}:
        raise InputError(
            f"{name_file} has no name for the masks' value {min(map(_text, unnamed))}. "
            "Give each value and its class on a line, such as `128 leaf` or `#ff0000 rust`."
        )
    classes_by_key = {k: labels.class_called(name) for k, name in names.items() if name_key(name) not in NOTHING_NAMES}
    for entry, mask in group:
        if mask.was_thresholded and len(set(classes_by_key.values())) > 1:
            labels.report(entry.file, "", "its classes are blended. Save the masks as PNG, unsmoothed")
        for value in mask.values:
            if class_name := classes_by_key.get(key_of(value)):
                entry.labels.append(Label(f"value {_text(key_of(value))}", class_name, value.runs))


def _indices_are_sound(values: list[Value]) -> bool:
    """An editor or optimiser may give each file a palette of its own, in any order."""
    colours = {value.index: value.colour for value in values}
    blacks = {index for index, colour in colours.items() if colour == BLACK}
    agree = all(colours[value.index] == value.colour for value in values)
    return agree and None not in colours and (not blacks or 0 in blacks)


def _made_up_names(labels: LabelSet, keys: set[int | Colour], on_white: bool) -> Names:
    """One value on black is the lesion. With more, or on white, only the user can say which is what."""
    painted = keys if on_white else keys - {0, BLACK}
    if len(painted) <= 1 and not on_white:
        return dict.fromkeys(painted or [1], "lesion")
    names = {key: _text(key) for key in sorted(painted, key=lambda key: key if isinstance(key, tuple) else (key,))}
    labels.notes.append(
        f"No {CLASSES_FILE} names the masks' values, so their classes are called {', '.join(names.values())}. "
        "--leaf-class and --lesion-class say which is what."
    )
    return names


def _text(key: int | Colour) -> str:
    return f"#{bytes(key).hex()}" if isinstance(key, tuple) else str(key)


def _listed_names(path: Path, values: list[Value]) -> Names:
    """Each line has a name, alone or with a value or a colour, in any order."""
    if path.suffix == ".json":  # the output of `lesionkit segment`
        try:
            return dict(enumerate(msgspec.json.decode(bytes_of(path), type=_Run).classes, 1))
        except msgspec.DecodeError:
            return {}
    names: Names = {}
    in_order = []
    for line in text_of(bytes_of(path)).splitlines():
        name, key = _name_and_key(line.strip())
        if name and name != "__ignore__" and not line.startswith("# "):
            in_order += [name] if key is not None or path.suffix.lower() != ".csv" else []
            names |= {} if key is None else {key: name}
    if any(isinstance(key, int) for key in names) or not in_order:
        return names
    highest = max((value.index or 0 for value in values if value.index != VOID_INDEX), default=0)
    if name_key(in_order[0]) in NOTHING_NAMES:
        return dict(enumerate(in_order)) | names
    if highest < len(in_order) > 1 and not names:
        raise InputError(f"{path} does not say whether 0 is {in_order[0]}. Start it with a line `background` if not.")
    return dict(enumerate(in_order, 1)) | names


def _name_and_key(line: str) -> tuple[str, int | Colour | None]:
    """After a name, a number must stand behind a mark: `rust 2` is a name."""
    if plain := re.fullmatch(r"(\d{1,5}) ([^\d\s,;:=].*)", line):  # as `convert` writes them
        return plain[2], int(plain[1])
    marked = re.sub(r"^(#\w{6}|\d+ +\d+ +\d+|\d+) +", lambda start: re.sub(" +", ",", start[0]), line)
    cells = [cell.strip(' "') for cell in re.split(r"[,;:=\t]", marked)]
    numbers = [int(float(cell)) for cell in cells if re.fullmatch(r"\d{1,5}(\.0*)?", cell)]
    colours = [tuple(bytes.fromhex(cell[1:])) for cell in cells if re.fullmatch(r"#[0-9a-fA-F]{6}", cell)]
    words = [cell for cell in cells if cell and not re.fullmatch(r"[\d.]+|#\w{6}", cell)]
    if not words:
        return (cells[-1], numbers[0]) if len(numbers) == 2 else (line.strip(",;"), None)
    if colours or len(numbers) >= 3:
        red, green, blue = colours[0] if colours else numbers[-3:]
        return words[0], (red % 256, green % 256, blue % 256)
    return words[0], numbers[0] if numbers else None
