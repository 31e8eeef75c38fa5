"""Checks swiglu.py against PyTorch: on a card, or with BIPLANE_DEVICE=sim:TARGET on the simulator."""

import os
import unittest

import torch
from torch.testing import assert_close

import biplane_capi as biplane
from swiglu import check, swiglu

PLACE = "cpu" if os.environ.get("BIPLANE_DEVICE", "").startswith("sim:") else "cuda"


def expected(gate, up):
    return (torch.nn.functional.silu(gate.double()) * up.double()).to(gate.dtype)


def pair(*shape, dtype=torch.float32):
    return [torch.randn(shape, dtype=dtype, device=PLACE) for _ in range(2)]


class Checked(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(1)
        check(PLACE)
        self.addCleanup(check, PLACE)


class Anywhere(Checked):
    def test_values_and_gradients(self):
        for dtype in [torch.float32, torch.float16, torch.bfloat16]:
            inputs = [tensor.requires_grad_() for tensor in pair(7, 301, dtype=dtype)]
            ours, theirs, slope = swiglu(*inputs), expected(*inputs), torch.randn_like(inputs[0])
            assert_close(ours, theirs)
            assert_close(torch.autograd.grad(ours, inputs, slope), torch.autograd.grad(theirs, inputs, slope))

    def test_views_and_empty_tensors(self):
        gate, up = pair(33, 33)
        for inputs in [(gate[1:], up[:-1]), (gate.T, up), (gate[0, 0], up[0, 1]), (gate[:0], up[:0])]:
            assert_close(swiglu(*inputs), expected(*inputs))

    def test_refusals(self):
        gate, up = pair(4)
        self.assertRaisesRegex(ValueError, "one shape", swiglu, gate, up[1:])
        self.assertRaisesRegex(biplane.Error, "`swiglu_float64` is not bundled", swiglu, gate.double(), up.double())

    def test_it_keeps_to_the_rules_for_operations(self):
        checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
        torch.library.opcheck(swiglu, [tensor.requires_grad_() for tensor in pair(5, 3)], test_utils=checks)


@unittest.skipUnless(PLACE == "cuda", "only a card has streams and graphs")
class OnACard(Checked):
    def test_it_allocates_only_its_result(self):
        gate, up = pair(1 << 20)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        result = swiglu(gate[128:], up[128:])
        self.assertLess(torch.cuda.max_memory_allocated() - before, 2 * result.nbytes)

    def test_it_runs_on_the_current_stream(self):
        (gate, up), side = pair(1 << 20), torch.cuda.Stream()
        swiglu(gate, up)
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            # On any other stream it would read `gate` before this changes it.
            torch.cuda._sleep(200_000_000)
            gate.neg_()
            result = swiglu(gate, up)
            self.assertFalse(side.query(), "the call waited for the stream")
        side.synchronize()
        assert_close(result, expected(gate, up))

    def test_it_is_captured_in_a_graph(self):
        (gate, up), graph = pair(100_003, dtype=torch.bfloat16), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            # No call before has loaded these variants.
            first = swiglu(gate[1:], up[1:])
            second = swiglu(first, up[:-1])
        for _ in range(3):
            gate.normal_()
            graph.replay()
            assert_close(first, expected(gate[1:], up[1:]))
            assert_close(second, expected(first, up[:-1]))


if __name__ == "__main__":
    unittest.main()
