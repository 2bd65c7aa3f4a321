"""Runs test cases on ONNX Runtime or on ONNX's own evaluator, by the rules of `shunt test`.

Prints a line per case: pass, wrong or error, and the case's name.
"""

import argparse
import ctypes
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

BF16_RELATIVE_TOLERANCE = 2**-6


def load(path: Path, info: onnx.ValueInfoProto) -> Any:
    """An array, a list of them, or None."""
    data = path.read_bytes()
    if info.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if info.type.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    array = numpy_helper.to_array(onnx.TensorProto.FromString(data))
    declared = helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
    # Older releases store bfloat16 as uint16.
    return array.view(declared) if array.dtype == np.uint16 else array


def is_extended(data: Any) -> bool:
    """Whether it is an array of a type that NumPy itself lacks."""
    return isinstance(data, np.ndarray) and data.dtype.isbuiltin == 2


def as_ort_value(array: np.ndarray) -> Any:
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, code)
    raw = numpy_helper.from_array(array).raw_data
    assert len(raw) == value.tensor_size_in_bytes()
    ctypes.memmove(value.data_ptr(), raw, len(raw))
    return value


def from_ort_value(value: Any) -> np.ndarray:
    raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    tensor = onnx.TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=raw)
    return numpy_helper.to_array(tensor)


def on_runtime(model: onnx.ModelProto, inputs: dict[str, Any], extended: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    if not extended:
        return session.run(None, inputs)
    values = {name: as_ort_value(array) for name, array in inputs.items()}
    return [from_ort_value(value) for value in session.run_with_ort_values(None, values)]


def on_evaluator(model: onnx.ModelProto, inputs: dict[str, Any], _extended: bool) -> Any:
    return ReferenceEvaluator(model).run(None, inputs)


def agree(actual: Any, expected: Any, rtol: float, atol: float) -> bool:
    if actual is None or expected is None:
        return actual is expected
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(
            agree(a, b, rtol, atol) for a, b in zip(actual, expected, strict=True)
        )
    actual = np.asarray(actual)
    if expected.dtype.kind in "OU":
        return bool(np.array_equal(actual.astype(str), expected.astype(str)))
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if "float" not in expected.dtype.name:
        return bool(np.array_equal(actual, expected))
    if expected.dtype.name == "bfloat16":
        rtol = max(rtol, BF16_RELATIVE_TOLERANCE)
    return np.allclose(actual.astype(float), expected.astype(float), rtol, atol, equal_nan=True)


def passes(case: Path, run: Callable[..., Any]) -> bool:
    model = onnx.load(case / "model.onnx")
    constants = {tensor.name for tensor in model.graph.initializer}
    infos = [info for info in model.graph.input if info.name not in constants]
    stated = json.loads(path.read_text()) if (path := case / "data.json").exists() else {}
    for data in case.glob("test_data_set_*"):
        inputs = {x.name: load(data / f"input_{i}.pb", x) for i, x in enumerate(infos)}
        expected = [load(data / f"output_{i}.pb", y) for i, y in enumerate(model.graph.output)]
        actual = run(model, inputs, any(map(is_extended, [*inputs.values(), *expected])))
        if not agree(actual, expected, stated.get("rtol", 1e-3), stated.get("atol", 1e-7)):
            return False
    return True


def main() -> None:
    peers = {"onnxruntime": on_runtime, "evaluator": on_evaluator}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("cases", nargs="+", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for case in options.cases:
        try:
            verdict = "pass" if passes(case, peers[options.peer]) else "wrong"
            print(verdict, case.name, flush=True)
        except Exception as error:
            print("error", case.name, " ".join(str(error).split())[:200], flush=True)


if __name__ == "__main__":
    main()
