"""More than one process, and devices. There may be no GPU here, so its code runs on the CPU."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import lesionkit
from lesionkit.data.photos import Photo
from lesionkit.models import devices
from lesionkit.models.accelerated import Batcher
from lesionkit.tiles import View
from lesionkit.training import precision
from tests.support import EXAMPLE, ROOT, run

PHOTO = Photo("spots", EXAMPLE / "photos/plot-2/many-spots.jpg")
# Ray's dashboard process asks cloud providers' hosts where it is, even with statistics off, so it is not started.
CLUSTER = """
import sys, ray, ray._private.node
ray._private.node.Node.start_api_server = lambda *arguments, **options: None
context = ray.init("local", num_cpus=2, _node_ip_address="127.0.0.1", object_store_memory=10**8, logging_level="ERROR")
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # which keeps it to loopback on Linux too
    with subprocess.Popen(
        [sys.executable, "-c", CLUSTER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT
    ) as head:
        yield head.stdout.readline().decode().strip()


def busy_worker(address):
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_busy = (process / "cmdline").read_bytes().startswith(b"ray::_on_worker")
            raylet = (process / "stat").read_text().rpartition(")")[2].split()[1]
            if is_busy and address.encode() in Path("/proc", raylet, "cmdline").read_bytes():
                return int(process.name)
        except OSError:
            continue
    return None


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the worker in /proc")
def test_a_cluster_gives_the_same_files_though_a_worker_is_killed(cluster, tmp_path):
    assert cluster.startswith("127.0.0.1:")
    for number in range(3):
        (tmp_path / f"in/{number}").mkdir(parents=True)
        for photo in EXAMPLE.glob("photos/*/*.jpg"):
            (tmp_path / f"in/{number}/{photo.name}").write_bytes(photo.read_bytes())
    (tmp_path / "in/broken.jpg").write_text("no picture")
    command = [
        sys.executable,
        "-m",
        "lesionkit",
        "severity",
        tmp_path / "in",
        "--ray",
        cluster,
        "-o",
        tmp_path / "there",
    ]
    with subprocess.Popen(command, cwd=ROOT) as process:
        while not (
            len(list(tmp_path.glob("there/.lesionkit/unfinished/*.json"))) > 2 and (worker := busy_worker(cluster))
        ):
            assert process.poll() is None
            time.sleep(0.01)
        os.kill(worker, signal.SIGKILL)
    assert process.returncode == run("severity", tmp_path / "in", "-o", tmp_path / "here") == 1
    for name in ("photos.csv", "leaves.csv", "lesions.csv", "clues.csv", "overlays/2/spots.jpg.jpg"):
        assert (tmp_path / "there" / name).read_bytes() == (tmp_path / "here" / name).read_bytes()


def test_lesionkit_starts_no_cluster(photos):
    with pytest.raises(lesionkit.InputError, match="ray start --head"):
        lesionkit.detect_lesions(photos, ray="local")


def test_two_processes_learn_what_one_does_from_twice_the_batch(tmp_path):
    """An adapting run holds its batch statistics fixed, so the two are the same but for rounding."""
    for name, size in {"one": 4, "two": 2}.items():
        recipe = {"batch_size": size, "crop_px": 96, "val_share": 0, "steps": 4, "lesion_threshold": 0.5}
        (tmp_path / f"{name}.yaml").write_text(json.dumps(recipe))
    one, two = (
        ["train", EXAMPLE / "labels.json", "--from", "default", "--device", "cpu", "--config", f"{out}.yaml", "-o", out]
        for out in (tmp_path / "one", tmp_path / "two")
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *place, "-m", "lesionkit"]
    subprocess.run([*torchrun, *two], check=True, cwd=ROOT, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert run(*one) == 0
    start, alone, shared = (
        load_file(folder / "weights.safetensors")["decoder.3.conv2.0.weight"]
        for folder in (lesionkit.load_model().folder, tmp_path / "one", tmp_path / "two")
    )
    assert (shared - alone).norm() < 0.2 * (alone - start).norm()  # bf16 rounds by 0.05
    assert json.loads((tmp_path / "two/card.json").read_text())["training"]["processes"] == 2


def test_pytorch_gives_the_severity_that_onnx_does():
    on_cpu = lesionkit.load_model()
    moved = devices.moved(on_cpu, "cpu", [PHOTO])
    assert moved.network is not on_cpu.network
    [expected], [found] = (lesionkit.measure_severity(PHOTO.source, model=own).photos for own in (on_cpu, moved))
    assert found["severity_pct"] == pytest.approx(expected["severity_pct"], abs=0.02)


def test_a_device_that_disagrees_with_the_cpu_is_not_used(monkeypatch, caplog):
    monkeypatch.setattr(
        "lesionkit.models.accelerated.on_device", lambda model, _: model.with_card(lesion_threshold=0.99)
    )
    monkeypatch.setattr("shutil.which", lambda name: name)
    with pytest.raises(lesionkit.InputError, match="differ from the CPU"):
        devices.set_up(None, [PHOTO], "cuda", View())
    assert devices.set_up(None, [PHOTO] * 50, "auto", View()).card.lesion_threshold < 0.99
    assert "Using the CPU" in caplog.text


def test_a_missing_device_is_refused(photos, tmp_path, capsys):
    assert run("severity", photos, "--device", "cuda:99", "-o", tmp_path / "out") == 2
    assert run("train", EXAMPLE / "labels.json", "--device", "cuda:99", "-o", tmp_path / "model") == 2
    assert capsys.readouterr().err.count("--device cpu") == 2


def test_waiting_pictures_of_one_shape_run_as_a_batch_and_each_gets_its_own_answer():
    sizes, all_waiting = [], threading.Event()

    def network(batch):
        all_waiting.wait(10)
        sizes.append(len(batch))
        return (batch.float().mean((1, 2, 3)),)

    batcher = Batcher(network, torch.device("cpu"), in_half=False, takes_batches=True)
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(batcher, [np.full((32 << value % 2, 32, 3), value, np.uint8) for value in range(6)])
        while len(batcher._waiting) < 5:
            time.sleep(0.01)
        all_waiting.set()
        assert [float(own) for [own] in answers] == list(range(6))
    assert sum(sizes) == 6
    assert len(sizes) <= 3


def test_bf16_leaves_only_slow_layers_in_fp32(monkeypatch):
    monkeypatch.setattr(precision, "_has_fast_bf16", lambda device: True)
    layers = [torch.nn.Conv2d(4, 4, side, padding=2, groups=groups) for side, groups in ((3, 4), (5, 4), (5, 1))]
    network, image, seen = torch.nn.Sequential(*layers), torch.rand(1, 4, 8, 8), []
    for layer, dtype in zip(layers, (torch.bfloat16, torch.float32, torch.bfloat16), strict=True):
        layer.register_forward_hook(lambda own, _, output, dtype=dtype: seen.append(output.dtype == dtype))
    with precision.mixed_precision(network, torch.device("cpu")):
        mixed = network(image)
    assert seen == [True] * 3
    torch.testing.assert_close(mixed.float(), network(image), atol=0.02, rtol=0.02)
