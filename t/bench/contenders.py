"""shunt and its peers, each set up to run one model on inputs that are already in place."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import torch
from library import Session
from onnx import numpy_helper
from torch import Tensor


@dataclass(frozen=True)
class Case:
    """One model at one batch size. Its folder is in ONNX's test layout."""

    name: str
    batch: int
    folder: Path
    device: str
    threads: int
    library: Path
    plugins: Path

    def tensors(self, kind: str, data_set: int = 0) -> list[Tensor]:
        files = sorted((self.folder / f"test_data_set_{data_set}").glob(f"{kind}_*.pb"))
        return [torch.tensor(numpy_helper.to_array(onnx.load_tensor(file))) for file in files]


@dataclass
class Contender:
    run: Callable[[], object]
    outputs: Sequence[Tensor]
    counters: Callable[[], dict[str, int]] = dict


def shunt(case: Case, extra: dict[str, str] | None = None) -> Contender:
    settings = {
        "plugins.directories": str(case.plugins),
        "cache.directory": str(case.folder.parent / "cache"),
        "dispatch.backends": case.device,
        "dispatch.fallback": "error",
        "dispatch.precision": "fp16" if case.device == "cuda" else "exact",
        "backend.cpu.threads": str(case.threads),
        **(extra or {}),
    }
    inputs = [tensor.to(case.device) for tensor in case.tensors("input")]
    outputs = [torch.full_like(x, torch.nan, device=case.device) for x in case.tensors("output")]
    session = Session(case.library, case.folder / "model.onnx", settings, inputs, outputs)
    return Contender(session.start, outputs, session.counters)


def shunt_tuned(case: Case) -> Contender:
    """With the sizes fixed, as they are for the peers, and kernels timed at load."""
    graph = onnx.load(case.folder / "model.onnx", load_external_data=False).graph
    sizes = {
        f"dims.{dim.dim_param}": str(size)
        for port, tensor in zip(graph.input, case.tensors("input"), strict=True)
        for dim, size in zip(port.type.tensor_type.shape.dim, tensor.shape, strict=True)
        if dim.dim_param
    }
    return shunt(case, {"dispatch.tune": "load", **sizes})


def for_gpu(tensor: Tensor) -> Tensor:
    if not tensor.is_floating_point():
        return tensor.cuda()
    layout = torch.channels_last if tensor.dim() == 4 else torch.contiguous_format
    return tensor.to("cuda", torch.float16, memory_format=layout)


def gpu_module(case: Case) -> Any:
    module = torch.load(case.folder / "module.pt", weights_only=False)
    return module.to("cuda", torch.float16, memory_format=torch.channels_last)


def under_graph(case: Case, function: Callable[..., Any]) -> Contender:
    inputs = [for_gpu(tensor) for tensor in case.tensors("input")]
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.no_grad():
        with torch.cuda.stream(stream):
            for _ in range(3):
                function(*inputs)
        torch.cuda.synchronize()
        with torch.cuda.graph(graph, stream=stream):
            result = function(*inputs)

    def replay(_alive: object = (function, inputs)) -> None:
        graph.replay()

    return Contender(replay, [result] if isinstance(result, Tensor) else result)


def eager(case: Case) -> Contender:
    torch.backends.cudnn.benchmark = True
    return under_graph(case, gpu_module(case))


def aotinductor(case: Case) -> Contender:
    package = case.folder / "aotinductor.pt2"
    if not package.exists():
        inputs = tuple(for_gpu(tensor) for tensor in case.tensors("input"))
        partial = case.folder / "partial.pt2"
        with torch.no_grad():
            torch._inductor.aoti_compile_and_package(
                torch.export.export(gpu_module(case), inputs),
                package_path=str(partial),
                inductor_configs={"freezing": True},
            )
        os.rename(partial, package)
    torch.backends.cudnn.benchmark = True
    loaded = torch._inductor.aoti_load_package(str(package), run_single_threaded=True)
    return under_graph(case, loaded)


def onnx_runtime(case: Case) -> Contender:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = case.threads
    session = onnxruntime.InferenceSession(
        case.folder / "model.onnx", options, providers=["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    inputs = [tensor.numpy() for tensor in case.tensors("input")]
    outputs = [torch.full_like(tensor, torch.nan) for tensor in case.tensors("output")]
    for port, array in zip(session.get_inputs(), inputs, strict=True):
        binding.bind_cpu_input(port.name, array)
    for port, tensor in zip(session.get_outputs(), outputs, strict=True):
        value = onnxruntime.OrtValue.ortvalue_from_numpy(tensor.numpy())
        binding.bind_ortvalue_output(port.name, value)
    return Contender(lambda: session.run_with_iobinding(binding), outputs)


# For each device, the first is the one that the others are compared with.
CONTENDERS: dict[str, dict[str, Callable[[Case], Contender]]] = {
    "cuda": {"shunt": shunt, "tuned": shunt_tuned, "eager": eager, "aotinductor": aotinductor},
    "cpu": {"shunt": shunt, "onnxruntime": onnx_runtime},
}
