"""Tensors that stay on a device."""

import os
from typing import Any

import numpy
import shunt
import torch
from support import Case, ramp, session


def on_test_device(**settings: Any) -> shunt.Session:
    """Its memory cannot be addressed by the host."""
    plugins = os.environ["SHUNT_BUILD"] + "/t/dispatch/plugin/.libs"
    strict = {"plugins.directories": plugins, "dispatch.fallback": "error", **settings}
    return session(backends="near", settings=strict)


class Devices(Case):
    def test_a_driver_outlasts_many_contexts(self) -> None:
        if "vulkan:0" not in shunt.devices():
            self.skipTest("vulkan has no device")
        strict = {"dispatch.fallback": "error"}
        for _ in range(50):
            doubler = session(backends="vulkan", settings=strict, isolated=True)
            self.same(doubler.run(["y"], {"x": ramp(2, 4)})[0], 2 * ramp(2, 4))
            del doubler

    def test_an_output_feeds_another_model_without_leaving_the_device(self) -> None:
        first, second, x = on_test_device(), on_test_device(), ramp(2, 4)
        held = first.to_device(x, "near:0")
        for each in (first, second):
            each.run(None, {"x": held})
        before = first.counters()
        (y,) = first.run(["y"], {"x": held}, device="near")
        (z,) = second.run(["z"], {"x": y}, device="near:0")
        for counter in ("uploads", "downloads"):
            self.assertEqual(first.counters()[counter], before[counter])
        self.assertEqual((z.device, z.shape, z.dtype), ("near:0", (2, 4), numpy.float32))
        del first, second
        self.same(z.numpy(), 2 * x + 1)

    def test_a_tensor_reaches_a_session_with_other_settings(self) -> None:
        (y,) = on_test_device().run(["y"], {"x": ramp(2, 4)}, device="near:0")
        for other in (on_test_device(**{"dims.rows": 2}), session()):
            self.same(other.run(["z"], {"x": y})[0], 2 * ramp(2, 4) + 1)

    def test_dlpack_shares_only_what_others_can_address(self) -> None:
        y = on_test_device().to_device(ramp(2, 4), "near:0")
        with self.assertRaisesRegex(BufferError, "near:0"):
            numpy.from_dlpack(y)
        self.same(numpy.from_dlpack(y, device="cpu"), ramp(2, 4))


class Torch(Case):
    def setUp(self) -> None:
        if not torch.cuda.is_available() or "cuda:0" not in shunt.devices():
            self.skipTest("cuda has no device")

    def check(self, doubler: shunt.Session) -> None:
        """Each input is written by a kernel that is still queued when the run is called."""
        results = []
        for trip in range(8):
            x = torch.zeros(1024, 4, device="cuda")
            torch.cuda._sleep(20_000_000)
            x += trip
            y = torch.from_dlpack(doubler.run(["y"], {"x": x}, device="cuda:0")[0])
            torch.cuda._sleep(20_000_000)
            results.append(y + 1)
        for trip, result in enumerate(results):
            self.same(result.cpu().numpy(), numpy.full((1024, 4), 2 * trip + 1, "f"))

    def test_cuda_tensors_wait_for_the_default_stream(self) -> None:
        self.check(session(backends="cuda:0"))

    def test_cuda_tensors_wait_for_a_side_stream(self) -> None:
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            self.check(session(backends="cuda:0"))
            self.check(session(backends="cuda:0", stream=stream.cuda_stream))

    def test_cuda_tensors_never_touch_the_host(self) -> None:
        doubler = session(backends="cuda:0")
        x, y = torch.from_numpy(ramp(4, 4)).cuda().T, torch.zeros(4, 4, device="cuda")
        doubler.run(["y"], {"x": x}, device="cuda:0", out={"y": y, "z": y.clone()})
        before = doubler.counters()
        doubler.run(None, {"x": x}, device="cuda:0", out={"y": y})
        for counter in ("uploads", "downloads"):
            self.assertEqual(doubler.counters()[counter], before[counter])
        self.same(y.cpu().numpy(), 2 * ramp(4, 4).T)
