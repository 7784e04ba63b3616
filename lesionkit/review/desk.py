"""A folder of results under review: its photos as they stand, and the edits that change them."""

import copy
import math
import threading
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from lesionkit.data.photos import Photo
from lesionkit.data.results import measurements
from lesionkit.data.results.edits import ConflictError, Edit, EditLog, ExcludedLeaf, Step, Stroke
from lesionkit.data.results.measurements import Measurements, refuse_if_changed
from lesionkit.data.results.outlines import packed_regions, unpacked_regions
from lesionkit.errors import InputError
from lesionkit.regions import Box, Regions
from lesionkit.review import actions, painting, views
from lesionkit.review.outliner import Outliner
from lesionkit.review.threshold import Rethresholder
from lesionkit.roles import LEAF, name_key
from lesionkit.severity.corrections import corrected, excluded_leaves
from lesionkit.severity.measure import Measurement
from lesionkit.severity.one_photo import measured_regions
from lesionkit.severity.results import Results, warn_of_strays

MIN_LEAF_SHARE = 0.003  # of the photo


class Desk:
    """Any thread may use it. The files are the truth, so it follows a new run or another server's edits."""

    def __init__(self, folder: Path, photo_folder: Path | None) -> None:
        self.folder, self._stored, self._log = folder, Measurements(folder, photo_folder), EditLog(folder)
        self.photo_folder = photo_folder
        self._lock, self._stamp, self._outliner = threading.RLock(), 0, Outliner()
        warn_of_strays(self.refresh())
        if not self._digests:
            raise InputError(f"No photo of the run in {folder} could be read, so there is nothing to review.")
        if not any(photo.exists for photo in self._photos.values()):
            raise InputError(f"The photos of {folder} are not where they were measured. Give their folder as --photos.")

    def refresh(self) -> list[str]:
        with self._lock:
            stamp = (self.folder / measurements.FILE).stat().st_mtime_ns
            if is_new := stamp != self._stamp:
                self.results, self._logged = Results.read(self._stored), dict[str, Step]()
                self._photos, self._digests = self._stored.photos(), self._stored.digests()
                self._rethresholder, self._stamp = Rethresholder(self.results.run), stamp
            later = self._log.latest(after=self.results.revision)
            self._logged |= later
            return self.results.take_edits(self._logged, self._digests) if later or is_new else []

    @property
    def stamp(self) -> str:
        """It changes with each new run."""
        return f"{self._stamp:x}"

    def snapshot(self) -> Results:
        """Which later edits leave as it is."""
        with self._lock:
            self.refresh()
            return copy.copy(self.results)

    def has(self, name: str) -> bool:
        return name in self._digests

    def photos_among(self, names: Iterable[str]) -> list[Photo]:
        """Those that are still as they were measured."""
        found = (self._photos[name] for name in names if self._photos[name].exists)
        return [photo for photo in found if photo.digest == self._digests[photo.name]]

    def photo(self, name: str) -> Photo:
        """Only the run's own photos, and only as they were measured."""
        refuse_if_changed(self._photos[name], self._digests[name])
        return self._photos[name]

    def listing(self) -> dict[str, Any]:
        self.refresh()
        can = {"threshold": self._rethresholder.threshold, "can_outline": self._outliner.is_installed}
        return (
            views.listing(self.results, self._digests) | can | {"stamp": self.stamp, "name": self.folder.resolve().name}
        )

    def state(self, name: str) -> dict[str, Any]:
        with self._lock:
            self.refresh()
            results, step = self.results, self.results.steps.get(name, Step())
            own, regions, version = results.current(name), results.outlines(name), self._version(name)
        return views.state(own, regions, step.edit) | {"version": version, "can_undo": step.undoes_to is not None}

    def act(self, name: str, action: actions.Action) -> dict[str, Any]:
        """The edit is on disk before this returns."""
        photo = self.photo(name)
        with self._lock:
            self.refresh()
            if action.seen != self._version(name):
                raise ConflictError(
                    "This photo was changed in another tab or by a new run. Here it is as it now stands."
                )
            step, seen = self.results.steps.get(name, Step()), self._logged.get(name, Step()).revision
            edit, regions = step.edit or Edit(photo.digest), self.results.outlines(name)
        if isinstance(action, actions.Undo):
            self._log.undo(name, seen, step)
            return self.state(name)
        changed = None if isinstance(action, actions.Reset) else self._after(action, edit, regions, photo)
        if isinstance(action, actions.Threshold) and action.is_preview and changed and changed.outlines:
            own = corrected(self.results.measured[name], changed, self.results.run.tabulator)
            return views.state(own, unpacked_regions(changed.outlines), changed)
        if changed != step.edit:
            self._log.add(name, seen, step.revision, changed)
        return self.state(name)

    def _version(self, name: str) -> str:
        return f"{self.stamp}-{self.results.steps.get(name, Step()).revision}"

    def _after(self, action: actions.Action, edit: Edit, regions: Regions, photo: Photo) -> Edit | None:
        match action:
            case actions.Rate(severity_pct=rating_pct):
                return _unless_empty(replace(edit, rating_pct=rating_pct, exclusion=None))
            case actions.Exclude(reason=reason, leaf=None):
                return _unless_empty(replace(edit, exclusion=reason and reason.strip()))
            case actions.Exclude(reason=reason, leaf=int(number)):
                return _with_leaf_excluded(edit, regions, photo, number, reason)
            case actions.Draw(stroke=stroke):
                return _drawn(edit, regions, photo, stroke)
            case actions.Outline(class_name=class_name, point=point, view=view):
                return _drawn(edit, regions, photo, self._outliner.stroke(photo, Box(*view), point, class_name))
            case actions.Threshold(threshold=threshold):
                base = self._rethresholder.regions(photo, threshold)
                regions = reduce(lambda own, stroke: painting.after(own, stroke, photo.size), edit.strokes, base)
                return replace(_redrawn(edit, regions), threshold=threshold)
        is_settled = edit.rating_pct is not None or edit.outlines or edit.exclusion is not None
        return edit if is_settled else replace(edit, outlines=packed_regions(regions))


def _unless_empty(edit: Edit) -> Edit | None:
    return None if edit == Edit(edit.digest) else edit


def _redrawn(edit: Edit, regions: Regions) -> Edit:
    """New outlines take the place of a typed percent, which would hide them."""
    return replace(edit, outlines=packed_regions(regions), is_corrected=True, rating_pct=None)


def _drawn(edit: Edit, regions: Regions, photo: Photo, stroke: Stroke) -> Edit:
    changed = painting.after(regions, stroke, photo.size)
    if changed is regions:
        raise InputError("That changed nothing: there is no such region there.")
    if name_key(stroke.class_name) == LEAF:
        before, after = (measured_regions(own, photo.size) for own in (regions, changed))
        _refuse_if_leaves_go_astray(edit, stroke, before, after)
    return replace(_redrawn(edit, changed), strokes=(*edit.strokes, stroke))


def _refuse_if_leaves_go_astray(edit: Edit, stroke: Stroke, before: Measurement, after: Measurement) -> None:
    """A trial gives each leaf an equal say, so none may enter it unnoticed."""

    def shares(measurement: Measurement) -> list[float]:
        return [leaf.area_px / measurement.zoom.reduced.area_px for leaf in measurement.leaves]

    def speck_count(own: list[float]) -> int:
        return sum(share < max(MIN_LEAF_SHARE, painting.MIN_LEAF_PART_SHARE * max(own)) for share in own)

    old, new = shares(before), shares(after)
    if stroke.radius_px and len(new) > len(old) and speck_count(new) > speck_count(old):
        raise InputError("That speck would count as a leaf of its own. Start on a leaf, or use the rectangle.")
    excluded = [sum(own[n - 1] for n in excluded_leaves(edit, of)) for own, of in ((old, before), (new, after))]
    if not math.isclose(*excluded, rel_tol=0.02):
        raise InputError("That would change a leaf that is excluded. Include it first.")


def _with_leaf_excluded(edit: Edit, regions: Regions, photo: Photo, number: int, reason: str | None) -> Edit:
    leaves, (width, height) = measured_regions(regions, photo.size).leaves, regions.size
    if not 1 <= number <= len(leaves):
        raise InputError(f"There is no leaf {number} in this photo.")
    leaf = leaves[number - 1]
    others = [
        own for own in edit.excluded_leaves if not leaf.covers(int(own.point[0] * width), int(own.point[1] * height))
    ]
    if reason:
        x, y = views.deepest_point(leaf)
        others.append(ExcludedLeaf(((x + 0.5) / width, (y + 0.5) / height), reason.strip()))
    return replace(edit, outlines=edit.outlines or packed_regions(regions), excluded_leaves=tuple(others))
