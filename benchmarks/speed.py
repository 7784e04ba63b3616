"""Time `lesionkit severity`, report and all, beside Ultralytics' smallest segmenter. Run it on an idle machine.

usage: python benchmarks/speed.py SHARED_FOLDER [SOURCE_SET]

Needs `pip install ultralytics-opencv-headless`. The photos are phone-sized enlargements of SOURCE_SET (field/val).
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3
LESIONKIT = [sys.executable, "-m", "lesionkit"]


def timed(command: list) -> tuple[float, float]:
    """A whole process's seconds and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main(shared: Path, source_set: str) -> None:
    print("| Job | lesionkit | Peer | Times as fast |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for count in (100, 1):
            photos = Path(scratch, f"photos-{count}")
            make = [sys.executable, shared / "tools/phone_photos.py", shared / "data" / source_set, photos, str(count)]
            subprocess.run(make, check=True)
            ours = [*LESIONKIT, "severity", photos, "-o", Path(scratch, "report")]
            peer = [sys.executable, shared / "tools/yolo_floor.py", photos]
            rounds = [(*timed(ours), *timed(peer)) for _ in range(ROUNDS)]
            seconds, megabytes, peer_seconds, peer_megabytes = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"| {count} from {source_set} | {seconds:.2f} s, {megabytes:.0f} MB "
                f"| {peer_seconds:.2f} s, {peer_megabytes:.0f} MB | {peer_seconds / seconds:.2f} |"
            )
    print(f"| --help | {statistics.median(timed([*LESIONKIT, '--help'])[0] for _ in range(9)):.2f} s | | |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "field/val")
