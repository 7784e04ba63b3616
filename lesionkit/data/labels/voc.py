"""Pascal VOC: an XML file of boxes for each photo. Roboflow's polygons in it are read too."""

from pathlib import Path
from xml.etree import ElementTree

from lesionkit.data.labels.folder import Folder, bytes_of
from lesionkit.data.labels.label_set import Label, LabelledPhoto, LabelSet
from lesionkit.data.labels.shapes import Polygons, Rectangle, Shape
from lesionkit.data.text import text_of
from lesionkit.regions import Size


def read_voc(folder: Folder) -> LabelSet:
    labels, paths = LabelSet("Pascal VOC"), folder.with_suffix(".xml")
    stems, splits = [path.with_suffix("") for path in paths], listed_splits(folder)
    for path, stem, photo in zip(paths, stems, folder.pair(stems, suffix=".xml"), strict=True):
        file = folder.name_of(path)
        try:
            root = ElementTree.fromstring(bytes_of(path).lstrip())  # it fetches no outside entity
            width, height = (round(_number(root.findtext(f"size/{side}") or "0")) for side in Size._fields)
        except (ElementTree.ParseError, ValueError, OverflowError, LookupError) as error:
            labels.report(file, "", f"it is not readable XML: {error}")
            continue
        if root.tag != "annotation":
            continue
        # A renamed photo keeps its file's name, while the name inside goes stale.
        named = (root.findtext("filename") or "").strip()
        photo = photo or folder.named(named) or folder.missing(stem, named)
        size, split = Size(width, height) if width and height else None, splits.get(stem.name) or folder.split_of(path)
        labels.photos.append(entry := LabelledPhoto(photo, file, [], size, split))
        for number, item in enumerate(root.findall("object"), 1):
            try:
                if not (name := (item.findtext("name") or "").strip()):
                    raise ValueError("it has no name")
                entry.labels.append(Label(f"object {number}", labels.class_called(name), _shape(item)))
            except ValueError as error:
                labels.report(file, f"object {number}", str(error))
    if folder.given.is_dir():
        labels.unlisted = folder.unlisted(entry.photo for entry in labels.photos)
    return labels


def listed_splits(folder: Folder) -> dict[str, str]:
    """By each photo's name without its suffix, from the lists in `ImageSets`."""
    lists: list[Path] = [
        path for split in ("test", "val", "train") for path in folder.root.glob(f"ImageSets/*/{split}.txt")
    ]
    return {line.strip(): path.stem for path in lists for line in text_of(bytes_of(path)).splitlines()}


def _shape(item: ElementTree.Element) -> Shape:
    if (polygon := item.find("polygon")) is not None:
        return Polygons([[_number(part.text) for part in polygon.iter() if part.tag[0] in "xy"]])
    return Rectangle([_number(item.findtext(f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")])


def _number(text: str | None) -> float:
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        raise ValueError(f"'{text or ''}' stands where a number should") from None
