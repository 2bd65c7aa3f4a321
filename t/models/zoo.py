#!/usr/bin/env python3
"""Builds the test models from seeded weights, and exports them in ONNX's test layout.

With a framework's initial weights, a model's output hardly depends on its input, so a wrong result
still matches. Here every parameter matters, activations are of order 1, and rounding errors do not
grow much with depth.
"""

import argparse
import copy
import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from match import snr
from onnx import numpy_helper
from torch import Tensor, nn

SMALL = "-small"
SMALL_CLASSES = 40
SMALL_VOCABULARY = 200


def resnet(small: bool) -> nn.Module:
    from torchvision.models import resnet as family

    if not small:
        return family.resnet50()
    model = family.ResNet(family.Bottleneck, [1, 1, 1, 1])
    model.conv1, model.bn1 = nn.Conv2d(3, 16, 7, 2, 3, bias=False), nn.BatchNorm2d(16)
    model.inplanes = 16
    model.layer1 = model._make_layer(family.Bottleneck, 8, 2)
    model.layer2 = model._make_layer(family.Bottleneck, 16, 1, stride=2)
    model.layer3 = model._make_layer(family.Bottleneck, 24, 1, stride=2)
    model.layer4 = nn.Identity()
    model.fc = nn.Linear(96, SMALL_CLASSES)
    return model


def mobilenet_v2(small: bool) -> nn.Module:
    from torchvision.models import MobileNetV2

    if not small:
        return MobileNetV2()
    stages = [[1, 16, 1, 1], [6, 24, 2, 2], [4, 32, 2, 2]]
    return MobileNetV2(SMALL_CLASSES, inverted_residual_setting=stages)


def mobilenet_v3(small: bool) -> nn.Module:
    from torchvision.models import mobilenetv3 as family

    if not small:
        return family.mobilenet_v3_large()
    blocks = [
        family.InvertedResidualConfig(*block, dilation=1, width_mult=1.0)
        for block in [
            (16, 3, 16, 16, False, "RE", 1),
            (16, 5, 48, 24, True, "RE", 2),
            (24, 3, 72, 32, False, "HS", 2),
            (32, 5, 96, 32, True, "HS", 1),
        ]
    ]
    return family.MobileNetV3(blocks, last_channel=64, num_classes=SMALL_CLASSES)


def vit(small: bool) -> nn.Module:
    from torchvision.models import VisionTransformer, vit_b_16

    return (
        VisionTransformer(64, 16, 2, 2, 64, 128, num_classes=SMALL_CLASSES) if small else vit_b_16()
    )


class Bert(nn.Module):
    """BERT with positional arguments and a tuple for a result."""

    def __init__(self, small: bool, **full: int) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        sizes = {
            "vocab_size": SMALL_VOCABULARY,
            "hidden_size": 64,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "intermediate_size": 128,
        }
        self.bert = BertModel(BertConfig(**(sizes if small else full)))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        result = self.bert(input_ids=input_ids, attention_mask=attention_mask)
        return result.last_hidden_state, result.pooler_output


class WhisperEncoder(nn.Module):
    """Whisper-small's."""

    def __init__(self) -> None:
        from transformers.models.whisper import WhisperConfig, modeling_whisper

        super().__init__()
        config = WhisperConfig(
            d_model=768, encoder_layers=12, encoder_attention_heads=12, encoder_ffn_dim=3072
        )
        self.encoder = modeling_whisper.WhisperEncoder(config)

    def forward(self, mel: Tensor) -> Tensor:
        return self.encoder(mel).last_hidden_state


FAMILIES: dict[str, Callable[[bool], nn.Module]] = {
    "resnet50": resnet,
    "mobilenet_v2": mobilenet_v2,
    "mobilenet_v3": mobilenet_v3,
    "vit": vit,
    "bert": Bert,
}
NAMES = [family + size for size in (SMALL, "") for family in FAMILIES]
# These have no small size.
TIMED_ONLY: dict[str, Callable[[], nn.Module]] = {
    "minilm": partial(Bert, False, hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    "whisper_encoder": WhisperEncoder,
}
TIMED = [*FAMILIES, *TIMED_ONLY]

# The last step of each residual branch is damped, as training leaves it.
BRANCH_ENDS = ("bn3", "out_proj", "mlp.3", "output.dense")


def is_text(name: str) -> bool:
    return name.startswith(("bert", "minilm"))


def example_inputs(name: str, batch: int = 1, seed: int = 0, length: int = 0) -> tuple[Tensor, ...]:
    """Seeded inputs. `length` is the number of tokens, of which each row's last few are padding."""
    random = torch.Generator().manual_seed(1000 + seed)
    small = name.endswith(SMALL)
    if is_text(name):
        length = length or (16 if small else 128)
        ids = torch.randint(
            1, SMALL_VOCABULARY if small else 30000, (batch, length), generator=random
        )
        used = torch.randint((length + 1) // 2, max(length, 2), (batch, 1), generator=random)
        mask = (torch.arange(length) < used).long()
        return ids * mask, mask
    if name == "whisper_encoder":
        return (torch.randn(batch, 80, 3000, generator=random),)
    # White noise averages out in pooling, so an image has features of every size.
    side = 64 if small else 224
    layers = [torch.randn(batch, 3, size, size, generator=random) for size in (1, 4, 16, side)]
    images = torch.stack([nn.functional.interpolate(x, side) for x in layers]).sum(0)
    return (nn.functional.layer_norm(images, images.shape[1:]),)


def seed_weights(model: nn.Module) -> None:
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.normal_(0, 0.1)
        else:
            parameter.normal_(0, 1 / math.sqrt(parameter[0].numel()))
    for name, parameter in model.named_parameters():
        if name.endswith(("class_token", "pos_embedding", "embeddings.weight")):
            parameter.normal_(0, 0.5)
    for name, module in model.named_modules():
        if isinstance(module, (nn.BatchNorm2d, nn.LayerNorm)):
            module.weight.uniform_(0.7, 1.3)
        if isinstance(module, nn.BatchNorm2d):
            # Where half of all units are off, a random network amplifies errors at every layer.
            module.bias.normal_(0.5, 0.3)
        if isinstance(module, nn.Conv2d) and module.groups > 1:
            # So does a depthwise filter that passes mostly high frequencies.
            module.weight.add_(1 / module.kernel_size[0])
        if name.endswith(BRANCH_ENDS):
            for parameter in module.parameters():
                parameter.mul_(0.3)
        if getattr(module, "use_res_connect", False):
            for parameter in list(module.parameters())[-2:]:
                parameter.mul_(0.3)


def measure_batch_norms(model: nn.Module, images: Tensor) -> Tensor:
    """Gives batch norms the statistics of these images, and returns the model's result."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            module.train()
    result: Tensor = model(images)
    model.eval()
    return result


def calibrate(model: nn.Module, images: Tensor) -> None:
    """Measures batch norms' statistics, and makes each logit vary by 1 round a seeded mean."""
    logits = measure_batch_norms(model, images)
    head = [module for module in model.modules() if isinstance(module, nn.Linear)][-1]
    spread = logits.std(0).mean()
    head.weight.div_(spread)
    head.bias.sub_(logits.mean(0)).div_(spread).add_(torch.randn_like(head.bias), alpha=2)


def build(name: str) -> nn.Module:
    """The model of one of NAMES or TIMED, in fp32, on the CPU, in evaluation mode."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        family = name.removesuffix(SMALL)
        model = TIMED_ONLY[name]() if name in TIMED_ONLY else FAMILIES[family](name != family)
        model.eval()
        torch.manual_seed(0)
        seed_weights(model)
        if not isinstance(model, Bert | WhisperEncoder):
            calibrate(model, *example_inputs(name, batch=8, seed=-1))
    return model


def evaluate(model: nn.Module, inputs: Sequence[Tensor]) -> list[np.ndarray]:
    with torch.no_grad():
        result = model(*inputs)
    return [tensor.cpu().numpy() for tensor in (result if isinstance(result, tuple) else [result])]


def write_data_set(
    folder: Path, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for kind, arrays in ("input", inputs), ("output", outputs):
        for index, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), folder / f"{kind}_{index}.pb")


def export(
    name: str,
    folder: Path,
    *,
    exporter: str = "torchscript",
    opset: int = 0,
    batch: int = 1,
    dynamic: bool = False,
    model: nn.Module | None = None,
) -> None:
    """Writes model.onnx and two data sets, of one shape, with PyTorch's outputs.

    `dynamic` makes the batch a symbol. BERT's batch and length always are.
    """
    model = model or build(name)
    text = is_text(name)
    inputs = ["input_ids", "attention_mask"] if text else ["image"]
    axes = {0: "batch", 1: "length"} if text else {0: "batch"} if dynamic else {}
    # Tracing takes a size of 1 for a constant.
    example = example_inputs(name, max(batch, 2) if axes else batch)
    folder.mkdir(parents=True, exist_ok=True)
    write = partial(
        torch.onnx.export,
        model,
        example,
        str(folder / "model.onnx"),
        input_names=inputs,
        output_names=["last_hidden_state", "pooler_output"] if text else ["logits"],
        verbose=False,
    )
    # A trace with gradients keeps every activation, which is too much for the largest model.
    with warnings.catch_warnings(), torch.set_grad_enabled(name not in TIMED_ONLY):
        warnings.simplefilter("ignore")
        if exporter == "dynamo":
            shapes = [axes] * len(inputs) if axes else None
            write(dynamo=True, opset_version=opset or 18, dynamic_shapes=shapes)
        else:
            write(dynamo=False, opset_version=opset or 17, dynamic_axes=dict.fromkeys(inputs, axes))
    for seed in range(2):
        data = example_inputs(name, batch, seed)
        arrays = [tensor.numpy() for tensor in data]
        write_data_set(folder / f"test_data_set_{seed}", arrays, evaluate(model, data))


def describe_conditioning(name: str) -> str:
    model, inputs = build(name), example_inputs(name)
    exact = evaluate(model, inputs)
    halves = [tensor.half() if tensor.is_floating_point() else tensor for tensor in inputs]
    rounded = evaluate(copy.deepcopy(model).half(), halves)
    other = evaluate(model, example_inputs(name, seed=1))
    return f"{name}: " + "; ".join(
        f"fp16 {snr(a, b):.1f} dB, another input {snr(a, c):.1f} dB"
        for a, b, c in zip(exact, rounded, other, strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*NAMES, "small", "full"], metavar="NAME")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--output", type=Path, help="export to OUTPUT/NAME-EXPORTER[OPSET]")
    action.add_argument("--conditioning", action="store_true", help="score PyTorch's own fp16")
    parser.add_argument(
        "--exporter",
        action="append",
        metavar="torchscript|dynamo[:OPSET]",
        help="may be repeated; the default is torchscript",
    )
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--dynamic", action="store_true", help="make the batch a symbol")
    options = parser.parse_args()
    groups = {"small": NAMES[: len(FAMILIES)], "full": NAMES[len(FAMILIES) :]}
    for name in [name for given in options.names for name in groups.get(given, [given])]:
        if options.conditioning:
            print(describe_conditioning(name), flush=True)
            continue
        model = build(name)
        for choice in options.exporter or ["torchscript"]:
            exporter, _, opset = choice.partition(":")
            if exporter not in ("torchscript", "dynamo"):
                parser.error(f"there is no exporter {exporter}")
            export(
                name,
                options.output / f"{name}-{exporter}{opset}",
                exporter=exporter,
                opset=int(opset or 0),
                batch=options.batch,
                dynamic=options.dynamic,
                model=model,
            )


if __name__ == "__main__":
    main()
