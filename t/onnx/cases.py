"""Writes the test cases of the installed onnx package into a folder, in ONNX's test layout."""

import argparse
import json
import shutil
import warnings
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper
from onnx.backend.test import loader
from onnx.backend.test.case import node
from onnx.backend.test.case.test_case import TestCase

STORED_SUITES = ("node", "pytorch-converted", "pytorch-operator", "simple")


def serialised(data: Any, info: onnx.ValueInfoProto) -> bytes:
    if isinstance(data, onnx.TensorProto):
        return bytes(data.SerializeToString())
    converters: dict[Any, Any] = {
        "map_type": numpy_helper.from_dict,
        "optional_type": numpy_helper.from_optional,
        "sequence_type": numpy_helper.from_list,
        "tensor_type": numpy_helper.from_array,
    }
    return bytes(converters[info.type.WhichOneof("value")](data, info.name).SerializeToString())


def write_case(case: TestCase, folder: Path) -> None:
    assert case.model and case.data_sets
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
    graph = case.model.graph
    for number, (inputs, outputs) in enumerate(case.data_sets):
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir(exist_ok=True)
        for kind, tensors, infos in (
            ("input", inputs, graph.input),
            ("output", outputs, graph.output),
        ):
            for index, (data, info) in enumerate(zip(tensors, infos, strict=False)):
                (data_set / f"{kind}_{index}.pb").write_bytes(serialised(data, info))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    for suite in STORED_SUITES:
        if (stored := Path(loader.DATA_DIR) / suite).is_dir():
            shutil.copytree(stored, output / suite, dirs_exist_ok=True)
    # Newer releases ship the node cases only as the code that makes them.
    if not (output / "node").is_dir():
        warnings.simplefilter("ignore")
        for case in node.collect_testcases():
            write_case(case, output / "node" / case.name)


if __name__ == "__main__":
    main()
