"""Writes the cases of fused.t into `more`, under the folder that is its argument."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "onnx"))
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "quantised"))

from peers import on_runtime
from quantised_cases import I8, U8, Arrays, Case, codes, noise, write


def slices() -> Iterator[Case]:
    """Each image makes 0.75 MB, so one thread takes two at a time."""
    constants = {"w": noise(48, 3, 3, 3), "d": noise(48, 1, 3, 3), "axis": np.array([0])}
    constants |= {"last": np.array([-1]), "end": np.array([-99]), "each": noise(6, 48, 1, 1)}
    first = "a = Conv<pads = [1, 1, 1, 1]>(x, w)"
    last = "Conv<group = 48, pads = [1, 1, 1, 1]>"
    for name, body in {
        "residual": f"b = {last}(a, d) c = Add(a, b)",
        "squeeze": f"m = GlobalAveragePool(a) b = Mul(a, m) c = {last}(b, d)",
        "mean_of_images": f"m = ReduceMean(a, axis) b = Sub(a, m) c = {last}(b, d)",
        "reversed_images": f"b = Slice(a, last, end, axis, last) e = {last}(b, d) c = Add(a, e)",
        "constant_by_image": f"b = Mul(a, each) c = {last}(b, d)",
        "joined_channels": f"b = {last}(a, d) c = Concat<axis = 1>(a, b)",
        "joined_images": f"b = {last}(a, d) c = Concat<axis = 0>(b, a)",
    }.items():
        body = f"{first} {body} y = MaxPool<kernel_shape = [9, 9], strides = [9, 9]>(c)"
        yield Case(f"slices-{name}", body, {"x": noise(6, 3, 64, 64)}, constants, on_runtime)
        if name == "squeeze":
            # Two threads cannot each take half of these, so they share every slice.
            yield Case("slices-of_nine", body, {"x": noise(9, 3, 64, 64)}, constants, on_runtime)


def gates() -> Iterator[Case]:
    numbers = {"nought": 0, "three": 3, "six": 6}
    relu6 = "b = Add(a, three) g = Clip(b, nought, six)"
    for (layer, dims), (name, body) in itertools.product(
        {"Conv": (40, 40, 1, 1), "Conv<group = 40>": (40, 1, 3, 3)}.items(),
        {
            "hard_swish": "y = HardSwish(a)",
            "by_relu6": f"{relu6} c = Mul(g, a) y = Div(c, six)",
            "shared_gate": f"{relu6} c = Mul(g, a) y = Sub(c, g)",
            "shared_input": "c = HardSwish(a) y = Sub(c, a)",
            "after_a_clamp": "c = Clip(a, nought, three) y = HardSwish(c)",
        }.items(),
    ):
        constants: Arrays = {key: np.float32(number) for key, number in numbers.items()}
        constants |= {"w": noise(*dims), "bias": noise(40)}
        body = f"a = {layer}(x, w, bias) {body}"
        yield Case(
            f"gate-{name}_{dims[1]}", body, {"x": noise(2, 40, 9, 11)}, constants, on_runtime
        )


def norms() -> Iterator[Case]:
    for length, (name, body) in itertools.product(
        [16, 83],
        {
            "layer": "y = LayerNormalization(x, scale, bias)",
            "no_bias": "y = LayerNormalization<epsilon = 0.5>(x, scale)",
            "rms": "y = SimplifiedLayerNormalization(x, scale)",
            "residual": "a = LayerNormalization(x, scale, bias) y = Add(a, x)",
        }.items(),
    ):
        constants = {"scale": noise(length), "bias": noise(length)}
        yield Case(
            f"norm-{name}_{length}", body, {"x": noise(5, length) + 9}, constants, on_runtime
        )


def byte_windows() -> Iterator[Case]:
    for size, stride, (x_type, w_type) in itertools.product([3, 5], [1, 2], [(U8, I8), (I8, U8)]):
        body = f"""y = ConvInteger<group = 88, strides = [{stride}, {stride}],
            pads = [{size // 2}, {size - 1}, 0, 1]>(x, w, zero, middle)"""
        constants = {"w": codes(w_type, 88, 1, size, size), "zero": codes(x_type)}
        constants["middle"] = np.array(128 if w_type == U8 else 0, w_type)
        name = f"depthwise-{size}_{stride}_{np.dtype(x_type)}"
        yield Case(name, body, {"x": codes(x_type, 2, 88, 9, 12)}, constants, on_runtime, 0)


if __name__ == "__main__":
    for case in *slices(), *gates(), *norms(), *byte_windows():
        write(case, Path(sys.argv[1]))
