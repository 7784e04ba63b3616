import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from lesionkit import InputError
from lesionkit.data.class_folders import read_class_folders
from lesionkit.training.classes.corpus import gather_classes
from lesionkit.training.classes.crops import ClassCropper, Sample
from lesionkit.training.classes.plan import photo_weights
from lesionkit.training.config import Config, Source
from lesionkit.training.data.colours import Recolourer, colour_axes
from lesionkit.training.data.crops import variety_for
from tests.classed import leaf_photo, write_classes
from tests.support import run, write_files

PICTURE = Image.new("RGB", (8, 8))
LAYOUTS = {
    "plain": {"a/1.jpg": ("a", None), "b/1.JPG": ("b", None)},
    "splits": {"Train/a/1.jpg": ("a", "train"), "valid/A/1.jpg": ("a", "val"), "test_set/b/1.jpg": ("b", "test")},
    "splits within classes": {"a/train/1.jpg": ("a", "train"), "b/val/1.jpg": ("b", "val")},
    "one split alone": {"train/a/1.jpg": ("a", None), "train/b/1.jpg": ("b", None)},
    "wrapped": {"set/images/a/1.jpg": ("a", None), "set/images/b/June/1.jpg": ("b", None)},
    "spelling": {"train/Leaf rust/1.jpg": ("Leaf rust", "train"), "val/leaf_rust/1.jpg": ("Leaf rust", "val")},
    "a class named like a split": {"test strip burn/1.jpg": ("test strip burn", None), "a/1.jpg": ("a", None)},
    "strays": {"a/1.jpg": ("a", None), "b/1.jpg": ("b", None), "cover.jpg": None, "__MACOSX/a/1.jpg": None},
    "unlabelled test photos": {"train/a/1.jpg": ("a", "train"), "train/b/1.jpg": ("b", "train"), "test/1.jpg": None},
}


def gathered(folder, **settings):
    return gather_classes(Config(data=(Source(str(folder)),), **settings), set())


def names_in(items):
    return {getattr(item, "case", item).photo.name for item in items}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_folders_are_read_as_people_save_them(tmp_path, layout):
    write_files(tmp_path, dict.fromkeys(layout, PICTURE) | {"notes.txt": "", "a/Thumbs.db": ""})
    found = {case.photo.name: (case.label, case.split) for case in read_class_folders(tmp_path)}
    assert found == {name: wanted for name, wanted in layout.items() if wanted}


def test_known_classes_are_found_at_any_depth_and_as_the_folder_itself(tmp_path, caplog):
    write_files(tmp_path, dict.fromkeys(["north/RUST/1.jpg", "south/rust/1.jpg", "south/healthy/1.jpg"], PICTURE))
    assert [case.label for case in read_class_folders(tmp_path, ["Rust", "healthy"])] == ["Rust", "healthy", "Rust"]
    assert [case.label for case in read_class_folders(tmp_path / "north/RUST", ["Rust"])] == ["Rust"]
    assert not caplog.text
    read_class_folders(tmp_path)
    assert "rust recurs inside them" in caplog.text


@pytest.mark.parametrize(
    ("names", "options", "words"),
    [
        (["rust/1.jpg", "rust/2.jpg"], ["--arch", "dcnn"], "only one class, 'rust'"),
        (["1.jpg", "2.jpg"], ["--arch", "dcnn"], "only one class"),
        (["rust/1.jpg", "Unsure/1.jpg"], ["--arch", "dcnn"], "Rename that folder"),
        (["train/a/1.jpg", "train/b/1.jpg", "val/c/1.jpg"], ["--arch", "dcnn"], "no training photo has: c"),
        (["a/1.jpg", "b/1.jpg"], [], "add --arch classifier"),
        (["a/1.jpg", "b/1.jpg"], ["--arch", "classifier", "--backbone", "resnot"], "no backbone 'resnot'"),
        (["a/1.jpg", "b/1.jpg"], ["--arch", "dcnn", "--backbone", "resnet"], "learns from scratch"),
        (["a/1.jpg", "b/1.jpg"], ["--arch", "classifier", "--stages", 3], "--stages is for --arch dcnn"),
        (["a/1.jpg", "b/1.jpg"], ["--frozen"], "--frozen is for --arch classifier"),
        (["a/1.jpg", "b/1.jpg"], ["--augment", "gan"], "are for classifiers"),
        (["a/1.jpg", "b/1.jpg"], ["--augment", "blur"], "no augmentation 'blur'"),
    ],
)
def test_what_cannot_be_trained_is_refused_with_its_cause(tmp_path, capsys, names, options, words):
    write_files(tmp_path / "in", dict.fromkeys(names, PICTURE))
    assert run("train", tmp_path / "in", *options, "-o", tmp_path / "out") == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_each_class_is_split_alike_and_copies_stay_together(tmp_path):
    write_classes(tmp_path, {"healthy": 50, "rust": 10})
    for path in list((tmp_path / "rust").iterdir()):
        Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(path.with_suffix(".mirrored.png"))
    corpus = gathered(tmp_path).with_check_photos(0.25, 0, set())
    [val] = corpus.val.values()
    assert Counter(case.label for case in val) == {"healthy": 10, "rust": 4}
    assert Counter(item.case.label for item in corpus.check) == {"healthy": 10, "rust": 4}
    parts = [{name.split(".")[0] for name in names_in(part)} for part in (corpus.train, corpus.check, val)]
    assert sum(map(len, parts)) == len(set.union(*parts)) == 60


def test_a_sets_own_splits_are_kept_and_its_test_photos_untouched(tmp_path, caplog):
    for number, split in enumerate(["train", "val", "test"]):
        write_classes(tmp_path / split, 8, first_seed=100 * number)
    shutil.copy(tmp_path / "train/rust/0.png", tmp_path / "val/rust/leaked.png")
    (tmp_path / "train/rust/broken.png").write_text("no picture")
    corpus = gathered(tmp_path).with_check_photos(0.25, 0, set())
    [val] = corpus.val.values()
    assert {name.split("/")[0] for name in names_in([*corpus.train, *corpus.check])} == {"train"}
    assert (len(corpus.train), len(corpus.check), len(val)) == (18, 6, 24)
    assert "not scored: val/rust/leaked.png" in caplog.text
    assert "Could not read train/rust/broken.png" in caplog.text


def test_a_rare_class_is_shown_as_often_as_a_common_one(tmp_path):
    corpus, config = gathered(write_classes(tmp_path, {"healthy": 40, "rust": 2}), val_share=0), Config(augment=())
    pairs = zip(corpus.labels_of(corpus.train), photo_weights(corpus, config), strict=True)
    samples = [Sample.of_pixels(leaf_photo("rust", 0), label, weight) for label, weight in pairs]
    cropper = ClassCropper(samples, 32, 0, variety_for(config))
    assert np.mean([cropper(number)[1] for number in range(400)]) == pytest.approx(0.5, abs=0.06)
    with pytest.raises(InputError, match="does not exist"):
        gathered(tmp_path / "nowhere")


@pytest.mark.parametrize("kind", ["position", "colour", "pca", "none"])
def test_each_augmentation_does_its_own_job_and_no_other(kind):
    pixels = np.full((64, 64, 3), (60, 120, 50), np.uint8)
    pixels[:, :32] = 170, 170, 160
    sample = Sample(lambda: pixels, 0)
    crops = np.stack([ClassCropper([sample], 64, 0, variety_for(Config(augment=(kind,))))(n)[0] for n in range(20)])
    left, right = crops[:, 32, 8].astype(int), crops[:, 32, 56].astype(int)
    is_moved = (left.sum(1) <= right.sum(1)).any()
    is_recoloured = not all((crop == (60, 120, 50)).all(2).any() for crop in crops)
    assert (is_moved, is_recoloured) == (kind == "position", kind in ("colour", "pca"))


def test_the_pca_shift_runs_along_the_photos_own_axis_of_colour():
    pixels = np.full((48, 48, 3), 100, np.uint8)
    pixels[:24] = 160, 180, 100  # so that they differ along (3, 4, 0), with a spread of 50
    assert np.abs(colour_axes([pixels])[:, -1]) == pytest.approx([30, 40, 0], abs=0.02)
    recoloured = Recolourer(0, [lambda: pixels])
    shifts = np.array([recoloured(np.random.default_rng(seed), pixels)[-1, 0] - 100.0 for seed in range(300)])
    assert shifts.std(0) == pytest.approx([3, 4, 0], abs=0.4)
