"""One classifier's training, from settings to a finished model folder."""

import logging
import time
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from lesionkit.data.output import output_folder
from lesionkit.errors import InputError
from lesionkit.evaluation.classes.answering import answers_of
from lesionkit.evaluation.classes.scores import ClassScores
from lesionkit.models.card import SHIPPED_FOLDER, Card, model_folder, model_name, read_card
from lesionkit.models.provenance import digest, read_digests, write_digests
from lesionkit.roles import Roles
from lesionkit.training.classes.calibration import (
    MIN_PHOTOS,
    HeldOut,
    fitted_temperature,
    unfamiliar_limit,
    unsure_threshold,
)
from lesionkit.training.classes.corpus import gather_classes
from lesionkit.training.classes.crops import Sample
from lesionkit.training.classes.frozen import fit_frozen
from lesionkit.training.classes.page import write_training_page
from lesionkit.training.classes.plan import planned
from lesionkit.training.classes.synthesis import synthesised
from lesionkit.training.classes.trainer import BATCH_SIZE, ClassJob, ClassTrainer
from lesionkit.training.config import Settings, config_of
from lesionkit.training.course import NOTHING_KEPT_BACK, Course, Learned, deadline_for, fingerprint_of, learn
from lesionkit.training.crew import Crew
from lesionkit.training.plan import PLAN_FILE, announce_plan, as_recipe
from lesionkit.wording import counted

log = logging.getLogger(__name__)

FEW_HELD_OUT = 30


def run(stated: Settings, out: Path, started: float, crew: Crew) -> Card:
    job = _planned_job(stated)
    config, corpus, base_folder = job.config, job.corpus, job.base_folder
    if config.frozen and crew.size > 1:
        raise InputError("--frozen works in one process. Start it without torchrun.")
    if not crew.is_leader:
        _taught(ClassTrainer(job), _course(job, out, crew, None))
        return job.card

    inputs = [Path(source.labels) for source in (*config.data, *config.val)] + ([base_folder] if base_folder else [])
    with output_folder(out, "train", inputs) as folder:
        log.info("Learning %d classes from %d photos on %s.", len(corpus.class_names), len(corpus.train), crew)
        trainer = ClassTrainer(job)
        course = _course(job, out, crew, deadline_for(config, started, _closing_seconds(trainer)))
        learned, held, generated = _taught(trainer, course)
        card, cautions = _calibrated(job, held)
        classifier = trainer.export(card, folder)
        answers = {name: answers_of(classifier, cases) for name, cases in corpus.val.items()}
        scores = {name: ClassScores.of(own, card.class_names) for name, own in answers.items()}
        training = learned.facts(crew, started) | {
            "from": base_folder and model_name(base_folder),
            "frozen": bool(config.frozen),
            "photos": {name: corpus.labels_of(corpus.train).count(n) for n, name in enumerate(card.class_names)},
            "check_photos": len(corpus.check),
            "calibration_photos": len(held.labels) if held else 0,
        }
        card = replace(classifier.card, training=training, scores=msgspec.to_builtins(scores))
        seen = {digest(item.case.photo) for item in (*corpus.train, *corpus.check)}
        lenders = filter(None, (base_folder, SHIPPED_FOLDER if card.design.guided else None))
        write_digests(folder, seen.union(*map(read_digests, lenders)))
        recipe = as_recipe(learned.config, card.output)
        (folder / PLAN_FILE).write_text(recipe, "utf-8")
        shown: dict[str, Any] = {"card": card, "cautions": cautions, "recipe": recipe}
        shown["scores"] = {name: (own.photo_count, own.describe()) for name, own in scores.items()}
        write_training_page(folder, classifier, corpus, answers, learned.points, generated, shown)
        card.write(folder)
    course.clear()
    for name, own in scores.items():
        log.info("On %d photos of %s that the model did not learn from:\n  %s", own.photo_count, name, own.describe())
    for caution in [*cautions, *[NOTHING_KEPT_BACK] * (not scores)]:
        log.warning(caution)
    if not config.frozen:
        learned.warn_if_brief()
    log.info(
        "Some samples are in %s. `lesionkit evaluate` tells whether the background misleads.", out / "training.html"
    )
    return card


def _planned_job(stated: Settings) -> ClassJob:
    asked = config_of(stated)
    base_folder = model_folder(asked.from_model) if asked.from_model else None
    base = read_card(base_folder) if base_folder else None
    # A lesion model was never told a photo's class, so its photos can still check and score a classifier.
    learned_before = read_digests(base_folder) if base and base_folder and base.output == "classes" else set()
    corpus = gather_classes(asked, learned_before)
    config = planned(stated, corpus, base)
    if not config.frozen:
        corpus = corpus.with_check_photos(config.check_share, config.seed, learned_before)
    announce_plan(corpus.describe(), config, "classes")
    roles = Roles(leaf=(), lesion=None, non_leaf=corpus.class_names)
    card = Card(architecture=config.arch, backend=config.backend, design=config.design, roles=roles)
    return ClassJob(config, card, corpus, base_folder)


def _course(job: ClassJob, out: Path, crew: Crew, deadline: float | None) -> Course:
    photos = [
        [(digest(item.case.photo), item.case.label) for item in own] for own in (job.corpus.train, job.corpus.check)
    ]
    base_id = job.base_folder and read_card(job.base_folder).weights_id
    return Course(job.config, out, fingerprint_of(job.config, photos, base_id), crew, deadline, settle_at=0.5)


def _taught(trainer: ClassTrainer, course: Course) -> tuple[Learned, HeldOut | None, dict[str, list[Sample]]]:
    if course.config.frozen:
        return Learned(course.config), fit_frozen(trainer, course), {}
    generated = synthesised(trainer, course)
    trainer.generated = [sample for samples in generated.values() for sample in samples]
    learned = learn(trainer, course)
    trainer.network.to(course.crew.device)
    pictures = [trainer.plain(trainer.samples[place]) for place in trainer.familiar_places()]
    trainer.remember(trainer.outputs(pictures)[1])
    return learned, trainer.held_out(), generated


def _calibrated(job: ClassJob, held: HeldOut | None) -> tuple[Card, list[str]]:
    """The card with its temperature and limits, and what the user must know of them."""
    assert job.config.sure_accuracy
    if not held or len(held.labels) < MIN_PHOTOS:
        caution = "Too few photos could be held out to calibrate the score, so the model is nearly always `unsure`."
        return replace(job.card, unsure_below=1), [f"{caution} Add photos, or give `classify` a --min-score."]
    temperature, cautions = fitted_temperature(held), []
    threshold = unsure_threshold(held, temperature, job.config.sure_accuracy)
    photos = counted(len(held.labels), "held-out training photo")
    log.info("By %s, the model is `unsure` below a score of %.2f.", photos, threshold)
    if threshold == 1:
        cautions.append(
            f"At no score were {job.config.sure_accuracy:.0%} of its answers right, so the model is nearly always "
            "`unsure`. Give more photos or minutes, or `classify` a --min-score."
        )
    if len(held.labels) < FEW_HELD_OUT:
        cautions.append(f"The score and the `unsure` threshold rest on only {photos}, so they are rough.")
    card = replace(job.card, temperature=temperature, unsure_below=threshold, unfamiliar_above=unfamiliar_limit(held))
    return card, cautions


def _closing_seconds(trainer: ClassTrainer) -> float:
    """The time to leave for calibrating, export and scoring, judged by how long one photo takes on this machine."""
    corpus, start = trainer.job.corpus, time.monotonic()
    trainer.outputs([trainer.plain(sample) for sample in trainer.samples[: BATCH_SIZE // 2]])
    photo_seconds = (time.monotonic() - start) / len(trainer.samples[: BATCH_SIZE // 2])
    again = 0 if trainer.job.config.frozen else len(trainer.familiar_places()) + 2 * len(corpus.check)
    return 5 + photo_seconds * (again + 1.5 * sum(map(len, corpus.val.values())) + 40)
