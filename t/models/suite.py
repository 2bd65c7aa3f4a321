#!/usr/bin/env python3
"""Matches full-size, published models against ONNX Runtime. Prints TAP.

Each model is fetched or built, and exported, once: into its folder, in ONNX's test layout, with
ONNX Runtime's outputs. It must then run with every node on the backend, and match as in match.py.
"""

import argparse
import shutil
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import zoo
from match import LEAST_SNR, MismatchError, compare
from torch import Tensor, nn

# An int8 model rounds its activations, so one float's last bit can move one by a whole step, and
# that spreads. ONNX Runtime with and without its optimiser can differ by nearly this much.
LEAST_INT8_SNR = 15

Inputs = dict[str, Tensor]


def image(seed: int, side: int = 224) -> Inputs:
    (pixels,) = zoo.example_inputs("resnet50", seed=seed)
    return {"pixel_values": nn.functional.interpolate(pixels, side, mode="bilinear")}


def tokens(seed: int, length: int, vocabulary: int) -> Tensor:
    return torch.randint(3, vocabulary, (1, length), generator=torch.Generator().manual_seed(seed))


def text(seed: int) -> Inputs:
    ids, mask = zoo.example_inputs("bert", seed=seed, length=32)
    return {"input_ids": ids, "attention_mask": mask}


def typed_text(seed: int) -> Inputs:
    return text(seed) | {"token_type_ids": torch.zeros(1, 32, dtype=torch.long)}


def translation(seed: int) -> Inputs:
    return text(seed) | {"decoder_input_ids": tokens(seed, 12, 30000)}


def sound(seed: int) -> Inputs:
    """Two seconds of tones that swell and fade."""
    random = torch.Generator().manual_seed(seed)
    turns = 2 * torch.pi * torch.arange(32000) / 16000
    pitches, swells = torch.rand(2, 12, 1, generator=random)
    tones = torch.sin(turns * (100 + 3000 * pitches**2)) * torch.sin(turns * 6 * swells) ** 4
    return {"input_values": tones.sum(0, keepdim=True) / 1.3}


def phonemes(seed: int) -> Inputs:
    """The scales are those of the noise, the length, and the noise in the length."""
    return {
        "input": tokens(seed, 24, 120),
        "input_lengths": torch.tensor([24]),
        "scales": torch.tensor([0.0, 1.0, 0.0]),
    }


class Positional(nn.Module):
    """Calls a model by keywords, and picks fields of its result."""

    def __init__(self, model: nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(result[name] for name in self.outputs)


def export(model: nn.Module, inputs: Inputs, outputs: list[str], path: Path) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(inputs.values()),
        str(path),
        input_names=list(inputs),
        output_names=outputs,
        opset_version=17,
        dynamo=False,
    )


def pretrained(
    kind: str, repository: str, *outputs: str, **options: Any
) -> Callable[[Inputs, Path], None]:
    def write(inputs: Inputs, path: Path) -> None:
        import transformers

        model = getattr(transformers, kind).from_pretrained(repository, **options)
        export(Positional(model, list(inputs), list(outputs)), inputs, list(outputs), path)

    return write


def published(repository: str, file: str) -> Callable[[Inputs, Path], None]:
    def write(_inputs: Inputs, path: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, file), path)

    return write


def seeded(architecture: str, **options: Any) -> Callable[[Inputs, Path], None]:
    """One of torchvision's, with weights as in zoo.py."""

    def write(inputs: Inputs, path: Path) -> None:
        from torchvision.models import get_model

        side = inputs["pixel_values"].shape[-1]
        images = torch.cat([image(seed, side)["pixel_values"] for seed in range(6)])
        with torch.no_grad():
            model = get_model(architecture, **options).eval()
            torch.manual_seed(0)
            zoo.seed_weights(model)
            zoo.measure_batch_norms(model, images)
        export(model, inputs, ["logits"], path)

    return write


@dataclass
class Entry:
    write: Callable[[Inputs, Path], None]
    inputs: Callable[[int], Inputs] = image
    least_snr: float = LEAST_SNR["exact"]


classifier = partial(pretrained, "AutoModelForImageClassification")
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SUITE = {
    "resnet50": Entry(classifier("microsoft/resnet-50", "logits")),
    "mobilenet_v2": Entry(seeded("mobilenet_v2")),
    "mobilenet_v3": Entry(seeded("mobilenet_v3_large")),
    "inception": Entry(
        seeded("inception_v3", aux_logits=False, init_weights=False), partial(image, side=299)
    ),
    "deeplabv3": Entry(seeded("deeplabv3_resnet50", weights_backbone=None)),
    "convnext": Entry(seeded("convnext_tiny")),
    "efficientnet": Entry(seeded("efficientnet_b0")),
    "swin": Entry(classifier("microsoft/swin-tiny-patch4-window7-224", "logits")),
    "vit": Entry(classifier("google/vit-base-patch16-224", "logits")),
    "detr": Entry(
        pretrained("DetrForObjectDetection", "facebook/detr-resnet-50", "logits", "pred_boxes"),
        partial(image, side=320),
    ),
    "bert": Entry(
        pretrained("BertModel", "google-bert/bert-base-uncased", "last_hidden_state"), text
    ),
    "t5": Entry(
        pretrained("T5ForConditionalGeneration", "google-t5/t5-small", "logits", use_cache=False),
        translation,
    ),
    "wav2vec2": Entry(pretrained("Wav2Vec2ForCTC", "facebook/wav2vec2-base-960h", "logits"), sound),
    "minilm": Entry(published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), typed_text),
    "minilm_int8": Entry(
        published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
        typed_text,
        LEAST_INT8_SNR,
    ),
    "piper": Entry(published("rhasspy/piper-voices", VOICE), phonemes),
}


def prepare(entry: Entry, folder: Path) -> None:
    if (folder / "test_data_set_1").is_dir():
        return
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        entry.write(entry.inputs(0), folder / "model.onnx")
    options = onnxruntime.SessionOptions()
    # Otherwise its int8 products saturate on x86 processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    for seed in range(2):
        given = entry.inputs(seed)
        inputs = {port.name: given[port.name].numpy() for port in session.get_inputs()}
        outputs = session.run(None, inputs)
        zoo.write_data_set(folder / f"test_data_set_{seed}", list(inputs.values()), outputs)


def judge(name: str, folder: Path, backend: str) -> tuple[str, str]:
    """The TAP line, with {} for its number, and a note."""
    line = f"{{}} - {name} runs wholly on {backend} and matches ONNX Runtime"
    try:
        prepare(SUITE[name], folder)
    except OSError as error:
        return f"ok {line} # SKIP it cannot be fetched", str(error)
    common = [str(folder / "model.onnx"), "--backend", backend, "--set", "dispatch.fallback=error"]
    try:
        return f"ok {line}", compare(folder, common, SUITE[name].least_snr)
    except MismatchError as error:
        return f"not ok {line}", str(error)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, required=True, help="where the folders are kept")
    parser.add_argument("--backend", action="append", required=True, help="may be repeated")
    parser.add_argument("--only", action="append", choices=SUITE, help="may be repeated")
    options = parser.parse_args()
    cases = [(name, backend) for name in options.only or SUITE for backend in options.backend]
    lines = []
    print(f"1..{len(cases)}")
    for number, (name, backend) in enumerate(cases, 1):
        line, note = judge(name, options.models / name, backend)
        lines.append(line)
        print(line.replace("{}", str(number), 1))
        print("\n".join(f"# {part}" for part in note.splitlines()), flush=True)
    failed = any(line.startswith("not") for line in lines)
    return 1 if failed or all("# SKIP" in line for line in lines) else 0


if __name__ == "__main__":
    sys.exit(main())
