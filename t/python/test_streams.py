"""DLPack's rules for CUDA streams. The idle driver keeps memory, but runs no kernel."""

from typing import Any

import shunt
from support import NORMED_PAST, Case, ramp, session


class Producer:
    """Another library's CUDA array."""

    def __init__(self, tensor: shunt.Tensor) -> None:
        self.tensor = tensor
        self.streams: list[int | None] = []

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, *, stream: int | None, **options: Any) -> Any:
        self.streams.append(stream)
        return self.tensor.__dlpack__(stream=stream, **options)


def passer(stream: int | None) -> shunt.Session:
    graph = "(float[n, 4] x) => (float[n, 4] y) { y = Identity(x) }"
    return session(graph, backends="cuda:1", stream=stream)


class Streams(Case):
    def test_steps_settle_on_one_graph_once_their_kernels_stay_the_same(self) -> None:
        settings = {"state.tie": "present=past", "dispatch.precision": "fp16"}
        model = session(NORMED_PAST, backends="cuda:1", settings=settings)
        binds = []
        for _ in range(30):
            model.run(["y"], {"x": ramp(1, 32)})
            binds.append(model.counters()["binds"])
        self.assertEqual(binds[12], binds[-1])

    def test_a_producer_is_told_the_stream_and_its_memory_is_read_in_place(self) -> None:
        for stream, told in ((None, 1), (0, 1), (0x5000, 0x5000)):
            model = passer(stream)
            x = Producer(model.to_device(ramp(2, 4), "cuda:1"))
            before = model.counters()
            (y,) = model.run(None, {"x": x}, device="cuda:1")
            self.assertEqual((x.streams, y.__dlpack_device__()), ([told], (2, 1)))
            for counter in ("uploads", "downloads"):
                self.assertEqual(model.counters()[counter], before[counter])
            self.same(y.numpy(), ramp(2, 4))

    def test_memory_that_another_stream_may_still_read_is_not_written_again(self) -> None:
        for consumer, allocations in ((0x5000, 0), (0x6000, 4), (None, 4)):
            model = passer(0x5000)
            for trip in range(7):
                if trip == 3:
                    warm = model.counters()["allocations"]
                model.run(None, {"x": ramp(2, 4)}, device="cuda:1")[0].__dlpack__(stream=consumer)
            self.assertEqual(model.counters()["allocations"] - warm, allocations)
