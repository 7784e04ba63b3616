"""The commands and their options. Options carry the names of the Python functions' parameters."""

import argparse

from lesionkit import __version__, architectures

PHOTOS_HELP = "photos, or folders to search in depth"
DATA_HELP = "labels (COCO, YOLO, Pascal VOC, LabelMe or PNG masks), or a table of photo and severity_pct"
ANY_DATA_HELP = f"{DATA_HELP}, or reviewed results; for a classifier, a folder for each class"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lesionkit",
        description="Measure plant disease from photos.",
        epilog="Start with: lesionkit severity PHOTOS -o report",
    )
    parser.add_argument("--version", action="version", version=f"lesionkit {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, out: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        added.add_argument("-o", "--out", default=out, metavar="OUT", help=f"the output folder (default: {out})")
        return added

    severity = command("severity", "Measure lesion area, count, severity and stage, and write a report.", "report")
    severity.add_argument("photos", nargs="*", metavar="PHOTOS", help=PHOTOS_HELP)
    _add_model(severity)
    severity.add_argument("--labels", metavar="DATA", help="measure these labels, with no model")
    severity.add_argument("--classifier", metavar="M", help="also name each leaf's disease, with this classifier")
    _add_trial_options(severity)
    severity.add_argument("--dpi", type=float, metavar="N", help="a scanner's resolution, for areas in mm2")
    severity.add_argument("--px-per-mm", type=float, metavar="N", help="the photos' scale, for areas in mm2")
    _add_label_options(severity)
    _add_running_options(severity)

    trial = command("trial", "Compare a trial's treatments, from earlier results or from ratings.", "trial")
    trial.add_argument(
        "data", nargs="+", metavar="RESULTS", help="folders from `severity`, or tables of plot, date and severity_pct"
    )
    _add_trial_options(trial)

    summary = "See the results in a browser, correct them, and teach the model."
    review = commands.add_parser("review", help=summary, description=summary, argument_default=argparse.SUPPRESS)
    review.add_argument("results", metavar="RESULTS", help="a folder from `severity`")
    review.add_argument("--photos", dest="photo_folder", metavar="FOLDER", help="where the photos are, if they moved")
    review.add_argument("--port", type=int, metavar="N", help="(default: any free one)")
    review.add_argument("--no-browser", dest="open_browser", action="store_false", help="only print the address")

    card = command("card", "Write a PDF of marker cards, which give photos a scale and a plot.", "cards")
    card.add_argument("--layout", metavar="F", help="make one for each plot of this layout, with its QR code")

    detect = command("detect", "Find lesions, and write their boxes.", "detections")
    detect.add_argument("photos", nargs="+", metavar="PHOTOS", help=PHOTOS_HELP)
    _add_model(detect)
    detect.add_argument(
        "--min-score", type=float, metavar="S", help="the least score, 0 to 1 (default: the model's own)"
    )

    _add_running_options(detect)

    segment = command("segment", "Outline leaves and lesions, and write their masks.", "segments")
    segment.add_argument("photos", nargs="+", metavar="PHOTOS", help=PHOTOS_HELP)
    _add_model(segment)
    _add_running_options(segment)

    classify = command("classify", "Name the disease in each photo, and show where the model looked.", "classes")
    classify.add_argument("photos", nargs="+", metavar="PHOTOS", help=PHOTOS_HELP)
    classify.add_argument("--model", metavar="M", help="a folder from `lesionkit train --arch classifier`")
    classify.add_argument(
        "--min-score", type=float, metavar="S", help="say `unsure` below this, 0 to 1 (default: the model's own)"
    )
    classify.add_argument("--heat-map", choices=("grad-cam", "occlusion", "none"), help="(default: grad-cam)")
    _add_ray(classify)

    mosaic = command("mosaic", "Map the lesions in a drone orthomosaic, and measure each plot.", "mosaic")
    mosaic.add_argument("mosaic", metavar="GEOTIFF", help="of any size, in red, green and blue")
    mosaic.add_argument("--plots", metavar="F", help="a GeoJSON file of polygons to measure")
    _add_model(mosaic)
    _add_classes(mosaic, "lesion")
    _add_device(mosaic)

    train = command("train", "Train a model on your labels, or adapt one to your masks or ratings.", "model")
    train.add_argument("data", nargs="*", metavar="DATA", help=ANY_DATA_HELP)
    train.add_argument("--arch", metavar="A", help=f"one of {', '.join(architectures.NAMES)} (default: unet)")
    train.add_argument(
        "--backbone", metavar="B", help=f"the encoder: {', '.join(architectures.BACKBONES)}, or any name in timm"
    )
    train.add_argument(
        "--frozen", action=argparse.BooleanOptionalAction, help="keep a classifier's backbone as it is, or fine-tune it"
    )
    train.add_argument("--stages", type=int, choices=(3, 4, 5), help="a dcnn's depth (default: 5)")
    train.add_argument(
        "--augment",
        nargs="+",
        metavar="KIND",
        help="any of position, colour and pca, and for classifiers style and gan; or none",
    )
    train.add_argument("--search", type=int, metavar="N", help="first try N sets of settings, and train with the best")
    train.add_argument("--backend", metavar="B", help="the library to build on, where an architecture has several")
    train.add_argument("--weights", metavar="F", help="start from this checkpoint, in that library's own format")
    train.add_argument("--backend-config", metavar="F", help="that library's own YAML config")
    train.add_argument("--from", dest="from_model", metavar="M", help="adapt this model folder, or `default`")
    train.add_argument("--val", action="append", metavar="DATA", help="score on this (default: a fifth of the photos)")
    train.add_argument(
        "--minutes", type=float, metavar="N", help="for the whole command (default: 15; 5 for a classifier; 2 to adapt)"
    )
    train.add_argument("--steps", type=int, metavar="N", help="stop after this many steps; repeats exactly")
    train.add_argument("--seed", type=int, metavar="N", help="for the split, the weights and the crops (default: 0)")
    train.add_argument("--config", metavar="F", help="a YAML recipe; options given here take its place")
    train.add_argument("--mm-per-px", type=float, metavar="N", help="the photos' ground resolution, for `mosaic`")
    _add_device(train)
    _add_label_options(train)

    evaluate = command("evaluate", "Score models against masks, ratings or class folders.", "evaluation")
    evaluate.add_argument("data", metavar="DATA", help=ANY_DATA_HELP)
    evaluate.add_argument(
        "--model", dest="models", action="append", metavar="M", help="a model folder; may be repeated"
    )
    _add_label_options(evaluate)
    _add_running_options(evaluate, with_ray=False)

    check = command("check", "Find faulty labels, unlabelled photos, and near copies across splits.", "check")
    check.add_argument("data", nargs="+", metavar="DATA", help=f"{DATA_HELP}; several are splits of one set")
    _add_photo_folder(check)

    convert = command("convert", "Write labels in another format, with copies of their photos.", "converted")
    convert.add_argument("data", metavar="DATA", help="labels: COCO, YOLO, Pascal VOC, LabelMe or PNG masks")
    convert.add_argument("--to", required=True, metavar="FORMAT", help="coco, yolo or masks")
    _add_label_options(convert)
    return parser


def _add_model(command: argparse.ArgumentParser) -> None:
    command.add_argument("--model", metavar="M", help="a model folder (default: the shipped model)")


def _add_device(command: argparse.ArgumentParser) -> None:
    command.add_argument("--device", metavar="D", help="cpu, cuda, cuda:N or mps (default: the best one present)")


def _add_running_options(command: argparse.ArgumentParser, with_ray: bool = True) -> None:
    command.add_argument("--zoom", type=float, metavar="N", help="look N times as closely, for tiny lesions")
    command.add_argument("--tile-px", type=int, metavar="N", help="a tile's side, or 0 for none (default: as needed)")
    _add_device(command)
    if with_ray:
        _add_ray(command)


def _add_ray(command: argparse.ArgumentParser) -> None:
    command.add_argument("--ray", metavar="ADDRESS", help="spread the photos over this Ray cluster")


def _add_trial_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--layout", metavar="F", help="a trial's table of plot, treatment and, if blocked, block")
    command.add_argument("--control", metavar="NAME", help="the treatment that efficacy is measured against")
    command.add_argument("--date-order", choices=("dmy", "mdy"), help="how to read a date such as 03/04/2026")
    command.add_argument(
        "--scale", metavar="S", help="a scale of stages, such as horsfall-barratt, or a table of yours"
    )
    command.add_argument("--healthy-pct", type=float, metavar="N", help="the highest healthy severity (default: 0.1)")


def _add_photo_folder(command: argparse.ArgumentParser) -> None:
    command.add_argument("--photos", dest="photo_folder", metavar="FOLDER", help="where the labelled photos are")


def _add_label_options(command: argparse.ArgumentParser) -> None:
    _add_photo_folder(command)
    command.add_argument(
        "--unlabelled", choices=("healthy", "skip"), help="take all photos without labels as healthy, or leave all out"
    )
    for role in ("lesion", "leaf"):
        _add_classes(command, role)


def _add_classes(command: argparse.ArgumentParser, role: str) -> None:
    command.add_argument(
        f"--{role}-class",
        dest=f"{role}_classes",
        nargs="+",
        action="extend",
        metavar="NAME",
        help=f"the classes that are {'leaf' if role == 'leaf' else 'disease, or `all`'}",
    )
