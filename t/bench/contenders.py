"""shunt and its peers, each set up to run one model on inputs that are already in place."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

# The counters that warm runs must leave alone.
STEADY = ("uploads", "downloads", "device_copies", "allocations", "compiles")


@dataclass(frozen=True)
class Case:
    """One model at one batch size. Its folder is in ONNX's test layout."""

    name: str
    batch: int
    folder: Path
    backend: str
    threads: int
    build: Path

    @property
    def is_half(self) -> bool:
        return self.backend in ("cuda", "vulkan")

    @property
    def package(self) -> Path:
        """AOTInductor's, which is for one precision."""
        return self.folder / f"aotinductor-{'fp16' if self.is_half else 'fp32'}.pt2"

    def tensors(self, kind: str, data_set: int = 0) -> list[Tensor]:
        files = sorted((self.folder / f"test_data_set_{data_set}").glob(f"{kind}_*.pb"))
        return [torch.tensor(numpy_helper.to_array(onnx.load_tensor(file))) for file in files]


@dataclass
class Contender:
    """`run` returns when the outputs are complete."""

    run: Callable[[], object]
    outputs: Callable[[], Sequence[Tensor]]
    counters: Callable[[], dict[str, int]] = dict
    is_shunt: bool = False


def settings_for(case: Case) -> dict[str, str]:
    return {
        "cache.directory": str(case.folder.parent / "cache"),
        "dispatch.backends": case.backend,
        "dispatch.fallback": "error",
        "dispatch.precision": "fp16" if case.is_half else "exact",
        "backend.cpu.threads": str(case.threads),
    }


def shunt(
    case: Case, extra: dict[str, str] | None = None, host: bool = False, file: str = "model.onnx"
) -> Contender:
    sys.path.insert(0, str(case.build / "python"))
    from shunt import Session

    session = Session(case.folder / file, settings_for(case) | (extra or {}), isolated=True)

    def place(tensor: Tensor) -> Any:
        on_host = host or case.backend == "cpu"
        return tensor.numpy() if on_host else session.to_device(tensor, f"{case.backend}:0")

    def counters() -> dict[str, int]:
        return {name: count for name, count in session.counters().items() if name in STEADY}

    inputs = zip(session.get_inputs(), case.tensors("input"), strict=True)
    outputs = zip(session.get_outputs(), case.tensors("output"), strict=True)
    feeds = {port.name: place(x) for port, x in inputs}
    out = {port.name: place(torch.full_like(y, torch.nan)) for port, y in outputs}
    return Contender(
        partial(session.run, None, feeds, out=out),
        lambda: [torch.from_numpy(numpy.asarray(y)) for y in out.values()],
        dict if host else counters,
        is_shunt=True,
    )


def shunt_on_host(case: Case) -> Contender:
    """A setting that no GPU reads gives it a context, and so counters, of its own."""
    return shunt(case, {"backend.cpu.threads": str(case.threads + 1)}, host=True)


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


def for_gpu(case: Case, tensor: Tensor) -> Tensor:
    if not tensor.is_floating_point() or not case.is_half:
        return tensor.cuda()
    layout = torch.channels_last if tensor.dim() == 4 else torch.contiguous_format
    return tensor.to("cuda", torch.float16, memory_format=layout)


def configure_torch() -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def gpu_module(case: Case) -> Any:
    """In the layout that cuDNN is fastest in: channels last for fp16, and first for fp32."""
    configure_torch()
    module = torch.load(case.folder / "module.pt", weights_only=False).cuda()
    return module.to(torch.float16, memory_format=torch.channels_last) if case.is_half else module


def under_graph(case: Case, function: Callable[..., Any]) -> Contender:
    inputs = [for_gpu(case, tensor) for tensor in case.tensors("input")]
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
        torch.cuda.synchronize()

    return Contender(replay, lambda: [result] if isinstance(result, Tensor) else result)


def eager(case: Case) -> Contender:
    return under_graph(case, gpu_module(case))


def aotinductor(case: Case) -> Contender:
    configure_torch()
    if not case.package.exists():
        inputs = tuple(for_gpu(case, tensor) for tensor in case.tensors("input"))
        unfinished = case.package.with_suffix(".partial.pt2")
        with torch.no_grad():
            torch._inductor.aoti_compile_and_package(
                torch.export.export(gpu_module(case), inputs),
                package_path=str(unfinished),
                inductor_configs={"freezing": True},
            )
        os.rename(unfinished, case.package)
    loaded = torch._inductor.aoti_load_package(str(case.package), run_single_threaded=True)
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
    return Contender(lambda: session.run_with_iobinding(binding), lambda: outputs)


def convert_for_ncnn(case: Case) -> Path | None:
    """The graph's file, beside its weights. None for a model that is not convolutional."""
    import pnnx

    graph = case.folder / "model.ncnn.param"
    if not case.name.startswith(("resnet", "mobilenet")) or case.batch != 1:
        return None
    if not graph.exists():
        converter = Path(pnnx.__file__).with_name("pnnx")
        subprocess.run([converter, "model.onnx"], cwd=case.folder, check=True, capture_output=True)
    return graph


def ncnn_vulkan(case: Case) -> Contender | None:
    """Its Python package takes and gives only host memory, and one image at a time."""
    import ncnn

    graph = convert_for_ncnn(case)
    if not graph:
        return None
    network = ncnn.Net()
    network.opt.use_vulkan_compute = True
    if ncnn.get_gpu_count() == 0:
        raise RuntimeError("ncnn finds no Vulkan device")
    if network.load_param(str(graph)) or network.load_model(str(graph.with_suffix(".bin"))):
        raise RuntimeError(f"ncnn cannot load {graph}")
    pixels = case.tensors("input")[0][0].numpy()
    image = ncnn.Mat(pixels).clone()
    latest = [image]

    def run() -> None:
        with network.create_extractor() as extractor:
            extractor.input("in0", image)
            _, latest[0] = extractor.extract("out0")

    return Contender(run, lambda: [torch.tensor(latest[0].numpy()).reshape(1, -1)])


# For each backend, the first is the one that the others are compared with.
CONTENDERS: dict[str, dict[str, Callable[[Case], Contender | None]]] = {
    "cuda": {"shunt": shunt, "tuned": shunt_tuned, "eager": eager, "aotinductor": aotinductor},
    "vulkan": {
        "shunt": shunt,
        "tuned": shunt_tuned,
        "eager": eager,
        "aotinductor": aotinductor,
        "host": shunt_on_host,
        "ncnn": ncnn_vulkan,
    },
    "opencl": {"shunt": shunt, "tuned": shunt_tuned, "eager": eager, "aotinductor": aotinductor},
    "cpu": {"shunt": shunt, "onnxruntime": onnx_runtime},
}
