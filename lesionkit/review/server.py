"""The page's addresses. Only the page itself may use them, and none of them takes a file's path."""

from typing import Any

import flask
import msgspec
from flask import request
from werkzeug.exceptions import HTTPException

from lesionkit.curation.convert import convert_labels
from lesionkit.data.results.edits import ConflictError
from lesionkit.errors import InputError
from lesionkit.regions import Box
from lesionkit.review import views
from lesionkit.review.actions import Action
from lesionkit.review.desk import Desk
from lesionkit.review.publisher import Publisher
from lesionkit.review.teacher import Teacher

LOOPBACK = "127.0.0.1"
EXPORT_FOLDER = "reviewed-coco"
REPORTS = ("report.html", "photos.html")
MAX_REQUEST_BYTES = 5_000_000
HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
}


def build_app(desk: Desk, publisher: Publisher, teacher: Teacher) -> flask.Flask:
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.before_request(_refuse_strangers)

    @app.after_request
    def guarded(response: flask.Response) -> flask.Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        if request.endpoint != "report":  # which states its own
            response.headers["Content-Security-Policy"] = "default-src 'self'; img-src 'self' data:"
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    @app.errorhandler(msgspec.DecodeError)
    def refused(error: Exception) -> tuple[flask.Response, int]:
        status = 409 if isinstance(error, ConflictError) else getattr(error, "code", None) or 400
        return _json({"error": getattr(error, "description", str(error))}), status

    def named() -> str:
        if not desk.has(name := request.args.get("photo", "")):
            flask.abort(404, "There is no such photo in these results.")
        return name

    @app.get("/")
    def page() -> flask.Response:
        return app.send_static_file("index.html")

    @app.get(f"/<any{REPORTS}:name>")
    def report(name: str) -> flask.Response:
        publisher.publish()
        if (desk.folder / name).is_symlink():
            flask.abort(404)
        return flask.send_from_directory(desk.folder.absolute(), name)

    @app.get("/api/photos")
    def photos() -> flask.Response:
        return _json(desk.listing() | {"can_teach": teacher.is_installed})

    @app.get("/api/photo")
    def photo() -> flask.Response:
        return _json(desk.state(named()))

    @app.post("/api/photo")
    def edit() -> flask.Response:
        action: Action = msgspec.json.decode(request.get_data(), type=Action)
        state = desk.act(named(), action)
        if "version" in state:
            publisher.edited()
        return _json(state)

    @app.get("/api/picture")
    def picture() -> flask.Response:
        source, part = desk.photo(named()), [request.args.get(key, 0, int) for key in (*Box._fields, "side")]
        jpeg = views.detail(source, Box(*part[:4]), part[4]) if any(part) else views.preview(source)
        return flask.Response(jpeg, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=600"})

    @app.get("/api/status")
    def status() -> flask.Response:
        desk.refresh()
        publisher.follow()
        tables = {"is_up_to_date": publisher.is_up_to_date, "problem": publisher.problem}
        return _json({"stamp": desk.stamp, "tables": tables, "teaching": teacher.status})

    @app.post("/api/teach")
    def teach() -> flask.Response:
        teacher.start(desk.results.run.taught_from or desk.results.run.model_folder)
        return status()

    @app.post("/api/export")
    def export() -> flask.Response:
        out = desk.folder.absolute() / EXPORT_FOLDER
        done = convert_labels(desk.folder, out, to="coco", photo_folder=desk.photo_folder)
        return _json({"photo_count": done.photo_count, "folder": str(out)})

    return app


def _refuse_strangers() -> None:
    """Any site that the person visits can send requests here, or point its own name at this computer."""
    port = request.environ["SERVER_PORT"]
    host, origin = request.headers.get("Host"), request.headers.get("Origin")
    is_typed_in = request.endpoint == "page" and request.headers.get("Sec-Fetch-Mode") == "navigate"
    if (
        host not in (f"{LOOPBACK}:{port}", f"localhost:{port}")
        or origin not in (None, f"http://{host}")
        or (request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none") and not is_typed_in)
        or (request.method == "POST" and not request.is_json)
    ):
        flask.abort(403, "Only the review page, on this computer, may use this address.")


def _json(content: Any) -> flask.Response:
    return flask.Response(msgspec.json.encode(content), mimetype="application/json")
