"""The few calls of libshunt that the benchmarks need, on PyTorch tensors."""

import ctypes
import itertools
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import torch

DTYPES = {torch.int32: 4, torch.int64: 5, torch.float16: 10, torch.bfloat16: 11, torch.float32: 12}
COUNTERS = ["uploads", "downloads", "device copies", "allocations", "compiles"]
ISOLATED = 1


class Tensor(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("dtype", c_int),
        ("rank", c_size_t),
        ("dims", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("device", c_char_p),
        ("data", c_void_p),
        ("offset", c_uint64),
    )


class Port(ctypes.Structure):
    """The start of a shunt_port."""

    _fields_ = (("size", c_size_t), ("name", c_char_p))


def describe(tensor: torch.Tensor) -> Tensor:
    numbers = c_int64 * tensor.dim()
    return Tensor(
        size=ctypes.sizeof(Tensor),
        dtype=DTYPES[tensor.dtype],
        rank=tensor.dim(),
        dims=numbers(*tensor.shape),
        strides=numbers(*tensor.stride()),
        device=str(tensor.device).encode(),
        data=tensor.data_ptr(),
    )


class Session:
    """A model with one session, bound to the given tensors and to PyTorch's stream.

    With a `device` that PyTorch cannot reach, it is bound to copies of them there.
    """

    def __init__(
        self,
        library: Path,
        model: Path,
        settings: Mapping[str, str],
        inputs: Sequence[torch.Tensor],
        outputs: Sequence[torch.Tensor],
        device: str | None = None,
    ) -> None:
        self.api = api = ctypes.CDLL(str(library))
        api.shunt_error_message.restype = c_char_p
        api.shunt_context_counter.restype = c_uint64
        api.shunt_model_input.restype = api.shunt_model_output.restype = POINTER(Port)
        self.context, self.model, self.session = c_void_p(), c_void_p(), c_void_p()
        self.inputs, self.outputs = inputs, outputs
        self.copies: list[c_void_p] = []

        self.check(api.shunt_context_create(None, ISOLATED, byref(self.context)))
        for key, value in settings.items():
            self.check(api.shunt_context_set(self.context, key.encode(), value.encode()))
        self.check(api.shunt_model_load(self.context, bytes(model), byref(self.model)))
        self.check(api.shunt_session_create(self.model, byref(self.session)))
        for port, bind, tensors in (
            (api.shunt_model_input, api.shunt_session_bind_input, inputs),
            (api.shunt_model_output, api.shunt_session_bind_output, outputs),
        ):
            for index, tensor in zip(itertools.count(), tensors):
                name = port(self.model, c_size_t(index)).contents.name
                place = self.copy_to(device, tensor) if device else byref(describe(tensor))
                self.check(bind(self.session, name, place))
        if inputs[0].is_cuda:
            stream = c_void_p(torch.cuda.current_stream().cuda_stream)
            gpu = str(inputs[0].device).encode()
            self.check(api.shunt_session_set_stream(self.session, gpu, stream))

    def copy_to(self, device: str, tensor: torch.Tensor) -> c_void_p:
        host, copy = describe(tensor), c_void_p()
        shape = host.dtype, c_size_t(host.rank), host.dims
        self.check(self.api.shunt_tensor_create(self.context, device.encode(), *shape, byref(copy)))
        self.copies.append(copy)
        self.check(self.api.shunt_tensor_copy(self.context, copy, byref(host)))
        return copy

    def results(self) -> Sequence[torch.Tensor]:
        for tensor, copy in zip(self.outputs, self.copies[len(self.inputs) :], strict=False):
            self.check(self.api.shunt_tensor_copy(self.context, byref(describe(tensor)), copy))
        return self.outputs

    def check(self, status: int) -> None:
        if status:
            raise RuntimeError(self.api.shunt_error_message().decode())

    def run(self) -> None:
        self.check(self.api.shunt_session_run(self.session))

    def counters(self) -> dict[str, int]:
        return {
            name: self.api.shunt_context_counter(self.context, index)
            for index, name in enumerate(COUNTERS)
        }

    def __del__(self) -> None:
        self.api.shunt_session_destroy(self.session)
        for copy in self.copies:
            self.api.shunt_tensor_destroy(copy)
        self.api.shunt_model_destroy(self.model)
        self.api.shunt_context_destroy(self.context)
