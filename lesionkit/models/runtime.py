"""A model's ONNX file, run on the CPU."""

from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from lesionkit.classify.outputs import Outputs
from lesionkit.detect.instances import Detections
from lesionkit.errors import InputError
from lesionkit.regions import Pixels


class _OnnxFile:
    """Any number of threads may call this at once. Each call uses one core, since photos run side by side."""

    def __init__(self, source: Path | bytes) -> None:
        self._source, options = source, onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # every window has a shape of its own
        try:
            self._session = onnxruntime.InferenceSession(self._content(), options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(f"{source!s:.500} is missing or damaged. Copy the whole model folder again.") from error

    def __reduce__(self) -> tuple[object, ...]:
        """It travels whole to a cluster's machines, which may not see the file."""
        return type(self), (self._content(),)

    def _content(self) -> bytes:
        return self._source.read_bytes() if isinstance(self._source, Path) else self._source


class OnnxNetwork(_OnnxFile):
    def __call__(self, pixels: Pixels) -> tuple[NDArray[np.float32], float]:
        logits, unfamiliarity = self._session.run(None, {"pixels": pixels[None]})
        return logits[0], float(unfamiliarity[0])


class OnnxInstanceNetwork(_OnnxFile):
    def __call__(self, pixels: Pixels) -> Detections:
        return Detections(*self._session.run(None, {"pixels": pixels[None]}))


class OnnxClassNetwork(_OnnxFile):
    def __call__(self, pixels: Pixels) -> Outputs:
        return Outputs(*(output[0] for output in self._session.run(None, {"pixels": pixels[None]})))
