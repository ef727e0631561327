"""Lyra v2, a neural codec, from the TFLite models in google/lyra."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from streamguard_training.data.clones import Clone

FRAME = 320
QUANTIZERS = (16, 30, 46)  # 3.2, 6 and 9.2 kbit/s
REPO, COMMIT = "google/lyra", "47698dadf0010abff6a848e02642f55f806d4842"


class Lyra:
    def __init__(self, clones: Path) -> None:
        def runner(
            model: str, signature: str = "serving_default"
        ) -> Callable[..., dict[str, np.ndarray]]:
            content = Clone(REPO, clones).read(f"{COMMIT}:lyra/model_coeffs/{model}.tflite")
            interpreter = Interpreter(model_content=content, num_threads=1)
            run: Callable[..., dict[str, np.ndarray]] = interpreter.get_signature_runner(signature)
            return run

        self._encode, self._decode = runner("soundstream_encoder"), runner("lyragan")
        self._quantize, self._restore = runner("quantizer", "encode"), runner("quantizer", "decode")

    def copy(self, samples: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
        quantizers = np.array(rng.choice(QUANTIZERS), np.int32)
        # The models keep state: leading silence lets the previous clip fade from them.
        lead = 10 * FRAME
        frames = np.pad(samples, (lead, -samples.size % FRAME)).reshape(-1, 1, FRAME)
        copied = []
        for frame in frames:
            features = self._encode(input_audio=frame)["output_0"]
            codes = self._quantize(input_frames=features, num_quantizers=quantizers)["output_0"]
            features = self._restore(encoding_indices=codes)["output_0"]
            copied.append(self._decode(input_audio=features)["output_0"][0])
        return np.concatenate(copied)[lead:]
