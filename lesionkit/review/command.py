"""`lesionkit review`."""

import logging
import signal
import socket
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import waitress

from lesionkit.data.finding import PathLike
from lesionkit.errors import InputError
from lesionkit.review.desk import Desk
from lesionkit.review.publisher import Publisher
from lesionkit.review.server import LOOPBACK, build_app
from lesionkit.review.teacher import Teacher

log = logging.getLogger(__name__)

THREADS = 8


def review_results(
    results: PathLike, *, photo_folder: PathLike | None = None, port: int = 0, open_browser: bool = True
) -> None:
    """Serve the review page until interrupted, then bring the tables and the report up to date."""
    folder, photos = Path(results), Path(photo_folder).absolute() if photo_folder else None
    desk = Desk(folder, photos)
    try:
        listener = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} cannot be used. Give another, or leave out --port.") from error
    publisher, teacher = Publisher(desk), Teacher(folder, photos)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = waitress.create_server(build_app(desk, publisher, teacher), sockets=[listener], threads=THREADS)
    address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/"
    with suppress(ValueError):  # only the main thread may
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        log.info("Review at %s\nEach edit is saved at once. Press Ctrl+C here when you are done.", address)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.run()
    finally:
        server.close()
        teacher.stop()
        log.info("Bringing the tables and the report up to date.")
        publisher.close()
