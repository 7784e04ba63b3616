"""Runs a command, and turns its outcome into words and an exit status."""

import logging
import sys
from collections.abc import Sequence

import lesionkit
from lesionkit.cli.arguments import build_parser
from lesionkit.errors import InputError

DONE, SOME_UNREADABLE, REFUSED, INTERRUPTED = 0, 1, 2, 130

FUNCTIONS = {
    "severity": "measure_severity",
    "detect": "detect_lesions",
    "segment": "segment_photos",
    "classify": "classify_photos",
    "review": "review_results",
    "mosaic": "measure_mosaic",
    "train": "train_model",
    "evaluate": "evaluate_model",
    "trial": "analyse_trial",
    "card": "print_cards",
    "check": "check_labels",
    "convert": "convert_labels",
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    _show_progress()
    try:
        result = getattr(lesionkit, FUNCTIONS[options.pop("command")])(**options)
    except (InputError, OSError) as error:
        print(f"lesionkit: {error}", file=sys.stderr)
        return REFUSED
    except MemoryError:
        print("lesionkit: The computer ran out of memory. Close other programs, or give less at once.", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        return INTERRUPTED
    return SOME_UNREADABLE if getattr(result, "unreadable", None) or getattr(result, "stopping", None) else DONE


def _show_progress() -> None:
    """News goes to standard output, and warnings to standard error."""
    news, warnings = logging.StreamHandler(sys.stdout), logging.StreamHandler(sys.stderr)
    news.addFilter(lambda record: record.levelno < logging.WARNING)
    warnings.setLevel(logging.WARNING)
    log = logging.getLogger("lesionkit")
    log.handlers, log.propagate = [news, warnings], False
    log.setLevel(logging.INFO)
    logging.raiseExceptions = False  # the output may be piped to a program that has stopped reading
    logging.getLogger("timm").setLevel(logging.ERROR)  # it warns of the classifier that an encoder does without
