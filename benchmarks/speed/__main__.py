"""Time each command and its Python function, and the peers. Run it on an idle machine; it prints docs/speed.md's rows.

It needs every extra, and `pip install sahi`. Inputs and models that are already in WORK_FOLDER are used again.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
SHORT_SECONDS = 5  # quicker jobs are run three times
LONG_SECONDS = 20  # slower ones only as a command, since starting is then next to nothing of it
ARCHITECTURES = ("unet", "segnet", "mask-rcnn", "faster-rcnn", "ssd", "yolo", "yolo-seg")
AS_FUNCTION = """
import sys, time, lesionkit
from lesionkit.cli.main import FUNCTIONS, build_parser
options = vars(build_parser().parse_args(sys.argv[1:]))
function, start = getattr(lesionkit, FUNCTIONS[options.pop("command")]), time.perf_counter()
function(**options)
print(time.perf_counter() - start)
"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.megabytes:,.0f} MB"


def made(kind: str, *arguments: object) -> Path:
    """In another process, since a child's peak memory starts from its parent's."""
    script = "import sys, json, inputs, pathlib as p; s, w, k, a = sys.argv[1:]; "
    script += "print(getattr(inputs.Inputs(p.Path(s), p.Path(w)), k)(*json.loads(a)))"
    command = [sys.executable, "-c", script, options.shared, options.work, kind, json.dumps(arguments)]
    return Path(subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE, text=True).stdout.strip())


def once(*arguments: object) -> Timing:
    shutil.rmtree(options.work / "out", ignore_errors=True)
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {arguments}")
    return Timing(time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output)


def timed(*arguments: object) -> Timing:
    first = once(*arguments)
    return first if first.seconds > SHORT_SECONDS else statistics.median([first, once(*arguments), once(*arguments)])


def ours(*arguments: object) -> Timing:
    return timed("-m", "lesionkit", *arguments, "-o", options.work / "out")


def job(name: str, *arguments: object) -> None:
    command, function = ours(*arguments), "\N{EN DASH}"
    if command.seconds < LONG_SECONDS:
        function = f"{float(once('-c', AS_FUNCTION, *arguments, '-o', options.work / 'out').output.split()[-1]):.3g} s"
    print(f"| `{arguments[0]}`: {name} | {command} | {function} |", flush=True)


def race(name: str, own_arguments: list[object], peer_arguments: list[object]) -> None:
    """In turns, three times, since a shared machine's speed drifts."""
    own_arguments = ["-m", "lesionkit", *own_arguments, "-o", options.work / "out"]
    rounds = [(once(*own_arguments), once(*peer_arguments)) for _ in range(3)]
    own, peer = map(statistics.median, zip(*rounds, strict=True))
    print(f"| {name} | {own} | {peer} | {peer.seconds / own.seconds:.2f} |", flush=True)


def peers() -> None:
    floor, yolo = options.shared / "tools/yolo_floor.py", made("stock_yolo") / "model"
    for source_set, count in (("field/val", 100), ("beans/val", 100), ("field/val", 1)):
        photos = made("phone", source_set, count)
        race(f"`severity`: {count} of `{source_set}`", ["severity", photos], [floor, photos])
    photos, large = made("phone", "field/val", 100), made("large")
    race("`detect`", ["detect", photos, "--model", yolo], [HERE / "peers.py", "ultralytics", yolo, photos])
    race("Tiles", ["detect", large, "--model", yolo, "--zoom", 99], [HERE / "peers.py", "sahi", yolo, large])


def loop() -> None:
    output = once(HERE / "peers.py", "training", options.shared / "data/coffee/train.json").output
    plain, *own = map(float, output.split())
    for name, rate in zip(("Muon", "AdamW"), own, strict=True):
        print(f"| U-Net training, {name} | {rate:.1f} crops/s | {plain:.1f} crops/s | {rate / plain:.2f} |", flush=True)


def photos() -> None:
    for count, megapixels, suffix in [
        *((count, 0.3, "jpg") for count in (1, 100)),
        *((10, 12, suffix) for suffix in ("jpg", "png", "heic")),
        *((1, 100, suffix) for suffix in ("jpg", "png")),
    ]:
        job(f"{count} of {megapixels} MP, {suffix.upper()}", "severity", made("photos", count, megapixels, suffix))
    for count in (3, 3000):
        job(f"{count:,} lesions, `--zoom 4`", "severity", made("spotted", count), "--zoom", 4)
    for command in ("detect", "segment"):
        for count, megapixels in ((1, 0.3), (10, 12), (1, 100)):
            job(f"{count} of {megapixels} MP", command, made("photos", count, megapixels, "jpg"))


def many() -> None:
    for count in (1000, 10_000):
        job(f"{count:,} of 0.3 MP, JPG", "severity", made("photos", count, 0.3, "jpg"))


def labels() -> None:
    for count in (500, 500_000):
        file = made("coco", count) / "labels.json"
        job(f"{count:,} labels", "check", file)
        job(f"{count:,} labels", "convert", file, "--to", "yolo")
        job(f"{count:,} labels", "severity", "--labels", file)


def others() -> None:
    job("50 photos with masks", "evaluate", options.shared / "data/coffee/val.json")
    for count in (16, 400):
        job(f"{30 * count:,} ratings", "trial", made("trial", count) / "ratings.csv")
    job("400 plots", "card", "--layout", made("trial", 400) / "ratings.csv")
    job("17 MP", "mosaic", made("mosaic", 4096) / "field.tif")


def gigapixel() -> None:
    job("1,008 MP", "mosaic", made("mosaic", 31_744) / "field.tif")


def architectures() -> None:
    """These models are only for timing, and are never scored."""
    (recipe := options.work / "unscored.yaml").write_text("val_share: 0")
    for name in ARCHITECTURES:
        model, data = options.work / "models" / name, options.shared / "data/field"
        if not model.exists():
            files = data / "val.json", "--config", recipe
            once("-m", "lesionkit", "train", *files, "--arch", name, "--steps", 60, "-o", model)
        training = json.loads((model / "card.json").read_text())["training"]
        rate = training["steps"] * training["batch_size"] / training["seconds"]
        timing = ours("severity", made("photos", 10, 12, "jpg"), "--model", model)
        print(f"| `{name}` | {rate:.1f} crops/s | {timing} |", flush=True)


PARTS = {part.__name__: part for part in (peers, loop, photos, many, labels, others, gigapixel, architectures)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=lambda name: Path(name).absolute(), metavar="SHARED_FOLDER")
    parser.add_argument("work", type=lambda name: Path(name).absolute(), metavar="WORK_FOLDER")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    for part in options.only:
        PARTS[part]()
