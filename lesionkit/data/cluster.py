"""Running per-photo work on a Ray cluster. Photos go out and files come back as bytes, so no disk need be shared."""

import logging
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from lesionkit import __version__
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError, UnreadablePhotoError

log = logging.getLogger(__name__)

Outcome = TypeVar("Outcome")
Work = Callable[[Photo, Path | None], Outcome]

MAX_RETRIES = 5  # for a photo whose worker dies
MAX_IN_FLIGHT = 512


@contextmanager
def on_cluster(work: Work[Outcome], address: str) -> Iterator[tuple[Work[Outcome], int]]:
    """The same work, done there; and how many photos to have on their way at once."""
    if not find_spec("ray"):
        raise InputError('--ray needs the ray extra. In the lesionkit folder, run: pip install ".[ray]"')
    import ray

    is_ours = not ray.is_initialized()
    if is_ours:
        _connect(ray, address)
    try:
        packed = ray.put(ray.cloudpickle.dumps(work))  # type: ignore[no-untyped-call]
        task = ray.remote(num_cpus=1, max_retries=MAX_RETRIES)(_on_worker)
        cores = int(ray.cluster_resources().get("CPU", 0))
        if not cores:
            raise InputError(f"The Ray cluster at {address} has no cores to work on. Start a worker node.")
        log.info("Working on a Ray cluster with %d cores.", cores)

        def remote_work(photo: Photo, folder: Path | None) -> Outcome:
            try:
                sent = replace(photo, source=photo.content()) if isinstance(photo.source, Path) else photo
            except UnreadablePhotoError:
                return work(photo, folder)
            try:
                outcome: Outcome
                outcome, files = ray.get(task.remote(__version__, packed, sent, folder is not None))
            except ray.exceptions.RayError as error:
                cause = str(getattr(error, "cause", error)).splitlines()[0].rstrip(".")
                advice = "Each node needs this lesionkit. Run the same command again to carry on."
                raise InputError(f"The cluster failed on {photo.name}: {cause}. {advice}") from error
            for name, content in files.items():
                assert folder
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            return outcome

        yield remote_work, min(MAX_IN_FLIGHT, 2 * cores)
    finally:
        if is_ours:
            ray.shutdown()


def _connect(ray: Any, address: str) -> None:
    advice = "Start one with `ray start --head`, and give its address, such as 10.0.0.5:6379, or `auto`."
    if address == "local":  # Ray would start a cluster, which looks up cloud hosts and listens on the network
        raise InputError(f"lesionkit starts no cluster of its own. {advice}")
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"No Ray cluster answers at {address}. {advice}") from error


def _on_worker(version: str, packed: bytes, photo: Photo, writes_files: bool) -> tuple[Any, dict[str, bytes]]:
    if version != __version__:
        raise InputError(f"a node has lesionkit {__version__}, not {version}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        outcome = _unpacked(packed)(photo, folder if writes_files else None)
        files = (path for path in folder.rglob("*") if path.is_file())
        return outcome, {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


_unpacked = lru_cache(maxsize=1)(pickle.loads)  # so that each worker opens the model once
