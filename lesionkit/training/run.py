"""One training run, from settings to a finished model folder."""

import logging
import time
from dataclasses import replace as replace_field
from pathlib import Path
from statistics import median
from typing import Any

import msgspec
from msgspec.structs import replace

from lesionkit.architectures import Output, find_architecture, named
from lesionkit.data.cases import MaskedCase, RatedCase
from lesionkit.data.output import output_folder
from lesionkit.errors import InputError
from lesionkit.evaluation.scoring import Scores, score
from lesionkit.evaluation.wording import describe, has_helped, verdict
from lesionkit.models.card import MIN_LESION_PCT, SHIPPED_FOLDER, Card, model_folder, read_card
from lesionkit.models.model import Model, load_model, open_model
from lesionkit.models.provenance import is_known_to_shipped, read_digests, write_digests
from lesionkit.roles import name_key
from lesionkit.training.config import Config, Settings, config_of
from lesionkit.training.course import NOTHING_KEPT_BACK, Course, deadline_for, fingerprint_of, learn, work_folder
from lesionkit.training.crew import Crew
from lesionkit.training.data.corpus import Corpus, gather, merge_roles
from lesionkit.training.data.survey import Survey
from lesionkit.training.page import write_training_page
from lesionkit.training.pixels.familiarity import MAX_PHOTOS
from lesionkit.training.pixels.ratings import usable
from lesionkit.training.plan import LEAF_SPANS_PX, PLAN_FILE, announce_plan, as_recipe, derived_settings
from lesionkit.training.trainer import Job, Trainer, is_adapting

log = logging.getLogger(__name__)

FRESH_DEFAULTS: dict[str, object] = {
    "minutes": 15,
    "batch_size": 6,
    "crop_px": 256,
    "optimiser": "muon",
    "learning_rate": 2e-3,
    "augmentation": "wide",
}
INSTANCE_DEFAULTS: dict[str, object] = {"learning_rate": 4.5e-3}
ADAPTING_DEFAULTS: dict[str, object] = {
    "minutes": 2,
    "batch_size": 6,
    "crop_px": 192,
    "learning_rate": 1e-3,
    "augmentation": "narrow",
}
# Masks that are made from ratings are guesses, and a longer run learns them by heart.
STEPS_PER_RATING, MIN_RATING_STEPS = 10, 120


def run(stated: Settings, out: Path, started: float, crew: Crew) -> Card:
    asked = config_of(stated)
    base_folder = model_folder(asked.from_model) if asked.from_model else None
    learned_before = read_digests(base_folder) if base_folder else set()
    gathered = gather(asked, learned_before)
    job = _planned_job(stated, gathered, load_model(base_folder) if base_folder else None, out, crew)
    config, corpus, base = job.config, job.corpus, job.adapted
    inputs = [Path(source.labels) for source in (*config.data, *config.val)] + ([base_folder] if base_folder else [])

    settle_at = 0 if base else 0.5
    if not crew.is_leader:
        trainer = _trainer_for(job)
        learn(trainer, Course(config, out, _fingerprint(trainer), crew, None, settle_at))
        return job.card

    with output_folder(out, "train", inputs) as folder:
        log.info("Learning %s from %d photos on %s.", ", ".join(job.card.class_names), len(corpus.train), crew)
        before = {name: score(base, cases) for name, cases in corpus.val.items()} if base else {}
        trainer = _trainer_for(job)
        deadline = deadline_for(config, started, _closing_seconds(trainer))
        course = Course(config, out, _fingerprint(trainer), crew, deadline, settle_at)
        learned = learn(trainer, course)

        photo_scale = round(median(example.photo_scale for example in trainer.examples), 4)
        card = replace(trainer.finish(folder), photo_scale=photo_scale)
        model = open_model(card, folder)
        after = {name: score(model, cases) for name, cases in corpus.val.items()}
        training = learned.facts(crew, started) | {
            "from": job.base.name if job.base else None,
            "encoder_from": job.donor and read_card(job.donor).weights_id,
            "photos": corpus.files,
            "check_photos": len(corpus.check),
            "crop_px": config.crop_px,
            "adapting_helped": any(has_helped(before[name], after[name]) for name in before) if before else None,
        }
        card = replace(card, training=training, scores={n: for_card(after[n], before.get(n)) for n in after})
        write_digests(folder, learned_before.union(gathered.digests, read_digests(job.donor) if job.donor else ()))
        recipe = as_recipe(learned.config, card.output)
        (folder / PLAN_FILE).write_text(recipe, "utf-8")
        write_training_page(folder, model.with_card(training=training), corpus, learned.points, after, recipe)
        card.write(folder)
    course.clear()
    _announce(before, after, card)
    if not base:
        learned.warn_if_brief()
    if config.weights and after:
        log.warning("If %s had already learned from those photos, their scores flatter it.", config.weights)
    log.info("The learning curves and some samples are in %s", out / "training.html")
    return card


def _trainer_for(job: Job) -> Trainer:
    trainer: Trainer = named(find_architecture(job.config.arch, job.config.backend).trainer)(job)
    return trainer


def _planned_job(stated: Settings, corpus: Corpus, base: Model | None, out: Path, crew: Crew) -> Job:
    """Survey the data, settle every setting, and say what they are."""
    asked = config_of(stated)
    architecture = find_architecture(asked.arch, asked.backend)
    output, adapting = architecture.output, base is not None and is_adapting(asked, base.card)
    if output != "boxes":
        corpus = _without_boxed_photos(corpus)
    if output != "pixels":
        corpus = _for_instances(corpus, asked.arch)
    elif asked.design.photo_span_px:
        raise InputError(
            f"{asked.arch} takes its working size from leaf_span_px. Take photo_span_px out of the recipe."
        )
    if base and adapting:
        corpus = corpus.keeping(usable(corpus.train, base))
    survey = Survey.of(corpus.train)
    if output != "pixels" and not any(survey.lesion_counts):
        raise InputError(f"The labels hold no lesion for {asked.arch} to learn. To learn leaves, use --arch unet.")

    own = named(architecture.trainer).backend_settings(stated, survey)
    derived = derived_settings(survey, output, config_of(stated, own).design.photo_span_px)
    layers = [FRESH_DEFAULTS, {} if output == "pixels" else INSTANCE_DEFAULTS, derived, stated, own]
    if base and adapting:
        kept = {"design": msgspec.to_builtins(base.card.design)}
        crop = {} if output == "pixels" else {"crop_px": derived["crop_px"]}
        layers = [ADAPTING_DEFAULTS, crop, stated, own, kept]
    elif base:
        layers.append({"design": {"encoder": base.card.design.encoder}})
    config = replace(config_of(*layers), backend=architecture.backend)
    if config.steps is not None:
        config = replace(config, minutes=asked.minutes)
    elif adapting and all(isinstance(case, RatedCase) for case in corpus.train):
        config = replace(config, steps=max(MIN_RATING_STEPS, STEPS_PER_RATING * len(corpus.train)))

    favour = {name_key(name): weight for name, weight in config.class_weights.items()}
    if unknown := favour.keys() - survey.photos_by_class.keys():
        raise InputError(f"No training photo has the class '{min(unknown)}'. Take it out of class_weights.")
    boosts = [max((favour.get(name, 1) for name in photo.classes), default=1) for photo in survey.photos]
    corpus = replace_field(corpus, weights=[a * b for a, b in zip(corpus.weights, boosts, strict=True)])
    card = _new_card(config, corpus, output, base if adapting else None)
    announce_plan(survey.describe(), config, output)
    if config.search:
        corpus = corpus.with_photos_to_search_by(config.check_share, config.seed)
    elif not adapting:
        corpus = corpus.with_check_photos(config.check_share, config.seed)
    donor = None if adapting else base.folder if base else _shipped_donor(config, corpus)
    return Job(config, card, corpus, base, donor, work_folder(out), crew)


def _shipped_donor(config: Config, corpus: Corpus) -> Path | None:
    """The shipped model's encoder knows leaves, and needs no download. It must not have seen the photos that score."""
    if config.pretrained is not True or config.design.encoder != read_card(SHIPPED_FOLDER).design.encoder:
        return None
    if is_known_to_shipped(case.photo for cases in corpus.val.values() for case in cases):
        log.info("The shipped model learned from some validation photos, so the encoder starts from ImageNet.")
        return None
    return SHIPPED_FOLDER


def _without_boxed_photos(corpus: Corpus) -> Corpus:
    """A few labels that are only boxes cost their photos, and not the run. With no others, the refusal comes later."""
    outlined = [not (isinstance(case, MaskedCase) and case.only_boxes) for case in corpus.train]
    return corpus.keeping(outlined) if any(outlined) else corpus


def _for_instances(corpus: Corpus, arch: str) -> Corpus:
    """An instance model learns that whatever has no label is no lesion, so files that say nothing of lesions go."""
    masked = [case for case in corpus.train if isinstance(case, MaskedCase)]
    if len(masked) < len(corpus.train):
        raise InputError(f"{arch} cannot learn from ratings. Leave out --arch, and add --from default.")
    listed = {frozenset(map(name_key, case.roles.non_leaf)) for case in masked}
    if len(listed - {frozenset()}) > 1:
        log.warning("The files list different classes. %s takes a class that a file lacks to be absent there.", arch)
    if any(case.roles.leaf for case in masked):
        log.info("%s does not learn leaves: it will borrow the shipped model's. unet and segnet learn them.", arch)
    return corpus.keeping([bool(case.roles.non_leaf) for case in masked])


def _new_card(config: Config, corpus: Corpus, output: Output, base: Model | None) -> Card:
    roles = merge_roles(corpus.train, base.card.roles if base else None)
    if base and output != "pixels" and set(roles.non_leaf) == set(base.card.class_names):
        roles = replace_field(roles, non_leaf=base.card.class_names)  # its heads give them in that order
    return Card(
        architecture=config.arch,
        backend=config.backend,
        design=config.design,
        roles=roles if output == "pixels" else replace_field(roles, leaf=()),
        counts_validated=not any(isinstance(case, RatedCase) for case in corpus.train),
        overview_weight=base.card.overview_weight if base else 0,
        # At a larger working size, it sees smaller lesions.
        min_lesion_pct=MIN_LESION_PCT * min(1, LEAF_SPANS_PX[1] / config.design.leaf_span_px) ** 2,
        mm_per_px=config.mm_per_px,
    )


def _fingerprint(trainer: Trainer) -> str:
    job = trainer.job
    shapes = [[(*r.box, r.is_outlined and r.area_px) for r in example.regions.items] for example in trainer.examples]
    data = job.card.class_names, job.corpus.digests, job.corpus.weights, shapes
    return fingerprint_of(job.config, data, job.base and job.base.card.weights_id)


def _closing_seconds(trainer: Trainer) -> float:
    """The time to leave for export and scoring, judged by how long one photo takes on this machine."""
    model, corpus = trainer.model(), trainer.job.corpus
    times = []
    for _ in range(2):
        start = time.monotonic()
        model.predict(corpus.train[0].photo)
        times.append(time.monotonic() - start)
    photo_count = 1.5 * sum(map(len, corpus.val.values())) + 0.4 * min(MAX_PHOTOS, len(corpus.train))
    return 6 + max(0.08, min(times)) * (photo_count + 30)


def for_card(after: Scores, before: Scores | None) -> dict[str, Any]:
    figures = {key: value for key, value in after.as_json().items() if key not in ("photos", "classes")}
    return figures | ({"before_adapting": for_card(before, None)} if before else {})


def _announce(before: dict[str, Scores], after: dict[str, Scores], card: Card) -> None:
    for name, scores in after.items():
        log.info("On %d photos of %s that the model did not learn from:", scores.photo_count, name)
        if name in before:
            log.info(
                "  before: %s\n  after:  %s\n%s",
                describe(before[name]),
                describe(scores),
                verdict(before[name], scores),
            )
        else:
            log.info("  %s", describe(scores))
    if not after:
        log.warning(NOTHING_KEPT_BACK)
    if not card.counts_validated:
        log.info("Ratings say how much is diseased, not in how many lesions: this model's counts are not validated.")
