"""A review server in a process of its own, and a small trial to review."""

import json
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from tests.support import AWKWARD_NAME, LEAF, ROOT, SPOT, read_csv, rectangle, run, write_labels

SECOND_LEAF = ("leaf", rectangle(120, 0, 50, 100))
SHAPES = {
    "p1/a.png": [LEAF, SPOT],
    "p2/b.png": [LEAF, SPOT, SECOND_LEAF, ("lesion", rectangle(130, 10, 10, 50))],
    "p3/c.png": [LEAF, ("lesion", rectangle(0, 0, 40, 100))],
    f"p4/{AWKWARD_NAME}": [LEAF, ("lesion", rectangle(0, 0, 50, 100))],
}


def measure_trial(folder, *options):
    (folder / "layout.csv").write_text("plot,treatment\np1,spray\np2,spray\np3,none\np4,none")
    assert run("severity", "--labels", write_labels(folder / "in", SHAPES), *options, "-o", folder / "out") == 0
    return folder / "out"


def row_of(results, photo, table="photos"):
    return next(row for row in read_csv(results / f"{table}.csv") if row["photo"] == photo)


class Server:
    def __init__(self, process):
        self.process, self.address = process, process.stdout.readline().split()[-1]
        self.host = urlsplit(self.address).netloc

    def request(self, path, body=None, **headers):
        connection = HTTPConnection(self.host)
        headers = {"Content-Type": "application/json"} | {key.replace("_", "-"): own for key, own in headers.items()}
        connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        content = response.read()
        connection.close()
        return response.status, json.loads(content) if "json" in response.headers["Content-Type"] else content

    def state(self, photo):
        return self.request("/api/photo?" + urlencode({"photo": photo}))[1]

    def act(self, photo, action, status=200, **fields):
        body = {"action": action, "seen": self.state(photo)["version"], **fields}
        found, content = self.request("/api/photo?" + urlencode({"photo": photo}), body)
        assert found == status, content
        return content

    def draw(self, photo, tool, class_name, x, y, width=0, height=0):
        points = [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
        return self.act(photo, "draw", stroke={"tool": tool, "class_name": class_name, "points": points})["row"]


@contextmanager
def serving(results, *options):
    command = [sys.executable, "-m", "lesionkit", "review", results, "--no-browser", *options]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()
            process.communicate()
