"""The peers' clock and check, on a made-up card whose calls each take a known time."""

import contextlib
import unittest
from unittest import mock

import torch

import registry
import timing


class Card:
    def __init__(self, waits):
        self.now, self.recording, self.waits, self.forbids_waits, self.turns = 0, None, waits, False, []

    def function(self, turn):
        if self.waits and self.forbids_waits:
            raise RuntimeError("called a synchronizing CUDA operation")
        if self.recording is None:
            # The host is slower than the card.
            self.run([turn], 50e-6)
        else:
            self.recording.append(turn)

    def run(self, turns, each):
        self.turns += turns
        self.now += each * len(turns)

    def Event(self, enable_timing):
        event = mock.Mock(elapsed_time=lambda end: 1e3 * (end.at - event.at))
        event.record = lambda: setattr(event, "at", self.now)
        return event

    def CUDAGraph(self):
        turns = []
        return mock.Mock(turns=turns, replay=lambda: self.run(turns, 7e-6))

    @contextlib.contextmanager
    def graph(self, graph, stream):
        self.recording = graph.turns
        yield
        self.recording = None

    def current_stream(self):
        pass

    def set_sync_debug_mode(self, mode):
        self.forbids_waits = mode == "error"


class Timing(unittest.TestCase):
    def time(self, waits):
        card = Card(waits)
        with mock.patch.object(torch, "cuda", card):
            found = timing.time(card.function, [{"turn": turn} for turn in range(3)], True, 0.002)
        self.assertEqual(card.turns[-6:], [0, 1, 2] * 2)
        return round(found["seconds"] * 1e6, 3), found["captured"]

    def test_a_graph_leaves_the_host_out(self):
        self.assertEqual(self.time(waits=False), (7, True))

    def test_a_peer_that_waits_is_timed_without_a_graph(self):
        self.assertEqual(self.time(waits=True), (50, False))

    def test_a_wrong_peer_is_refused(self):
        results = [{"name": name, "element": element, "partial": False} for name, element in [("y", "f32"), ("at", "u32")]]
        case, ours = {"operation": "<lambda>", "inputs": [], "results": results}, [torch.ones(4), torch.arange(4)]
        registry.form(lambda: None)
        timing.check(case, (ours[0] + 1e-5, ours[1]), ours)
        spoilt = ours[0].index_fill(0, torch.tensor(2), torch.nan)
        timing.check(case, (spoilt, ours[1]), ours, has_special_inputs=True)
        for wrong in [(ours[0] * 1.01, ours[1]), (spoilt, ours[1]), (ours[0], ours[1] + 1), (ours[0][:3], ours[1]), ours[0]]:
            self.assertRaises(ValueError, timing.check, case, wrong, ours)
