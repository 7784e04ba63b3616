"""The Teach button: `lesionkit train RESULTS` in a process of its own, with its progress."""

import re
import subprocess
import sys
import threading
from importlib.util import find_spec
from itertools import count
from pathlib import Path

from lesionkit.architectures import Architecture
from lesionkit.errors import InputError
from lesionkit.models.card import CARD_FILE

MODELS_FOLDER = "models"
TOLD = re.compile(
    r"\s*(before:|after:|Adapting|On \d+ photos|No photo was kept|Left out|Measuring the other|The results|lesionkit:)"
)


class Teacher:
    def __init__(self, folder: Path, photo_folder: Path | None) -> None:
        self._folder, self._photo_folder = folder.absolute(), photo_folder
        self._process: subprocess.Popen[str] | None = None
        self._turn = threading.Lock()
        self.is_installed = all(map(find_spec, Architecture.needs))
        self.status = {"state": "idle", "percent": 0, "lines": []}

    def start(self, base: str | None) -> None:
        with self._turn:
            if self.status["state"] == "running":
                raise InputError("The model is already learning.")
            out = next(path for n in count(1) if not (path := self._folder / MODELS_FOLDER / f"taught-{n}").exists())
            start = base if base and Path(base, CARD_FILE).exists() else "default"
            command = [sys.executable, "-m", "lesionkit", "train", str(self._folder), f"--from={start}", "-o", str(out)]
            command += [f"--photos={self._photo_folder}"] if self._photo_folder else []
            self._process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
            )
            self.status = {"state": "running", "percent": 0, "lines": []}
            threading.Thread(target=self._follow, args=[self._process, out], daemon=True).start()

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()

    def _follow(self, process: "subprocess.Popen[str]", out: Path) -> None:
        lines, line = list[str](), ""
        with process:
            for line in process.stdout or ():
                if found := re.match(r"\s*(\d+)%", line):
                    self.status = self.status | {"percent": int(found[1])}
                elif TOLD.match(line):
                    lines.append(line.strip().removeprefix("lesionkit: "))
                    self.status = self.status | {"lines": lines[:]}
        ending = [f"The new model is in {out}."] if not process.returncode else [line.strip()] * (not TOLD.match(line))
        self.status = {"state": "failed" if process.returncode else "done", "percent": 100, "lines": lines + ending}
