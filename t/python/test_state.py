"""Tied inputs, which the session holds."""

from concurrent.futures import ThreadPoolExecutor

import numpy
import shunt
from support import NORMED_PAST, Case, ramp, session

# `total` sums every row so far.
GROWING = """(float[n, 2] x, float[m, 2] past) => (float[2] total, float[k, 2] present) {
    rows = Constant<value = int64[1] {0}>()
    present = Concat<axis = 0>(past, x)
    total = ReduceSum<keepdims = 0>(present, rows)
}"""


def summer() -> shunt.Session:
    return session(GROWING, settings={"state.tie": "present=past"})


class State(Case):
    def total(self, model: shunt.Session, x: object, expected: list[int]) -> None:
        total, present = model.run(None, {"x": x})
        self.assertIsNone(present)
        self.same(total, numpy.array(expected, "f"))

    def test_a_matmul_of_the_whole_cache_is_right_at_every_length(self) -> None:
        settings = {"state.tie": "present=past", "dispatch.fallback": "error"}
        rows = numpy.cos(ramp(12, 32))
        normed = rows / numpy.sqrt(numpy.mean(rows**2, 1, keepdims=True) + 1e-5)
        for backend in {device.partition(":")[0] for device in shunt.devices()}:
            model = session(NORMED_PAST, backends=backend, settings=settings)
            for length in range(len(rows)):
                (y,) = model.run(["y"], {"x": rows[length : length + 1]})
                expected = numpy.full(32, normed[:length].sum() / 2)
                numpy.testing.assert_allclose(y, expected, atol=1e-5, err_msg=backend)

    def test_tied_ports_name_each_other(self) -> None:
        model = summer()
        ties = {port.name: port.tied for port in model.get_inputs() + model.get_outputs()}
        self.assertEqual(ties, {"x": None, "past": "present", "total": None, "present": "past"})

    def test_state_grows_and_is_cut_and_reset(self) -> None:
        model = summer()
        self.total(model, [[1, 2], [10, 20]], [11, 22])
        self.total(model, [[100, 200]], [111, 222])
        self.assertEqual(model.length, 3)
        model.truncate(1)
        self.total(model, [[3, 3]], [4, 5])
        with self.assertRaisesRegex(shunt.Error, "holds 2 positions"):
            model.truncate(3)
        model.reset()
        self.total(model, [[7, 8]], [7, 8])

    def test_a_clone_has_state_of_its_own(self) -> None:
        model = summer()
        self.total(model, [[1, 2]], [1, 2])
        self.total(model.clone(), [[5, 5]], [5, 5])
        self.total(model, [[1, 2]], [2, 4])

    def test_state_is_copied_out_only_when_named(self) -> None:
        model, x = summer(), ramp(1, 2)
        (first,) = model.run(["present"], {"x": x})
        for trip in range(12):
            if trip == 4:
                warm = model.counters()["allocations"]
            model.run(None, {"x": x})
        self.assertEqual(model.counters()["allocations"], warm)
        self.same(model.run(["present"], {"x": x})[0], numpy.repeat(x, 14, axis=0))
        self.same(first, x)

    def test_a_caller_may_feed_a_tied_input(self) -> None:
        model = summer()
        self.total(model, [[1, 2]], [1, 2])
        _, present = model.run(None, {"x": [[4, 5]], "past": ramp(2, 2)})
        self.same(present, ramp(3, 2))
        self.total(model, [[1, 2]], [2, 4])

    def test_threads_take_turns(self) -> None:
        model = summer()
        with ThreadPoolExecutor(4) as pool:
            totals = pool.map(lambda _: model.run(None, {"x": [[1, 1]]})[0][0], range(200))
            self.assertEqual(sorted(totals), list(range(1, 201)))
