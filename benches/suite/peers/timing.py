"""Checks a peer against Biplane's results, and times it as biplane::Bench::run_captured does."""

import contextlib
import math
from time import perf_counter

import torch

import machine
import registry
import tensors

WARM_UP_SECONDS = 0.1
SAMPLES = 31
MOST_RUNS = 1024

loaded = {}


def load(case):
    """The inputs and Biplane's results, which all of a case's peers share."""
    if case["name"] not in loaded:
        loaded.clear()
        inputs = {tensor["name"]: tensors.load(tensor, machine.device) for tensor in case["inputs"]}
        loaded[case["name"]] = inputs, [tensors.load(tensor, machine.device) for tensor in case["results"]]
    return loaded[case["name"]]


def copy_of(arguments):
    return {name: value.clone() if isinstance(value, torch.Tensor) else value for name, value in arguments.items()}


def check(case, results, ours, has_special_inputs=False):
    """By the norm of the difference, loosely: it must be the same function, and may round more often."""
    is_narrow = any(tensors.TYPES[tensor["element"]].itemsize <= 2 for tensor in case["inputs"] + case["results"])
    form = registry.form_of(case["operation"])
    for tensor, theirs, right in zip(case["results"], tensors.as_list(results, len(ours)), ours):
        theirs, right = theirs.reshape(-1).to(right.device), right.reshape(-1)
        if tensor["partial"]:
            # What Biplane did not write is still NaN, which the comparison passes over.
            right = right[: len(theirs)]
        if len(theirs) != len(right):
            raise ValueError(f"it gives {len(theirs)} elements of `{tensor['name']}`, not {len(right)}")
        if tensor["name"] in form.ties:
            continue
        if not right.is_floating_point():
            # A u32 may come as an int32's bits.
            mask = 0xFFFFFFFF if tensor["element"] == "u32" else -1
            if not torch.equal(theirs.long() & mask, right.long() & mask):
                raise ValueError(f"its `{tensor['name']}` differs from Biplane's")
            continue
        theirs, right = theirs.float(), right.float()
        # Peers differ in what they make of infinities.
        compared = right.isfinite() & theirs.isfinite() if has_special_inputs else right.isfinite()
        error, size = (float(values.where(compared, 0).norm(dtype=torch.float64)) for values in (theirs - right, right))
        if not error <= (form.error or (3e-2 if is_narrow else 1e-3)) * size + 1e-6:
            raise ValueError(f"its `{tensor['name']}` is {error:.1e} from Biplane's, whose norm is {size:.1e}")


def seconds(queue, runs):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(runs):
        queue()
    end.record()
    end.synchronize()
    return max(start.elapsed_time(end) / 1e3 / runs, 1e-7)


def percentiles(queue, batch_seconds):
    seconds(queue, 1)
    runs, warmed = 1, 0
    while warmed < WARM_UP_SECONDS:
        each = seconds(queue, runs)
        warmed += each * runs
        runs = math.ceil(batch_seconds / each)
    samples = sorted(seconds(queue, runs) for _ in range(SAMPLES))
    return [samples[SAMPLES * tenths // 10] for tenths in (1, 5, 9)]


def waits_for_card(call):
    torch.cuda.set_sync_debug_mode("error")
    try:
        call()
    except RuntimeError as error:
        if "synchroniz" not in str(error):
            raise
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


def host_seconds(call, calls=40):
    def batch():
        start = perf_counter()
        for _ in range(calls):
            call()
        each = (perf_counter() - start) / calls
        torch.cuda.synchronize()
        return each

    return min(batch() for _ in range(5))


def time(function, sets, captures, batch_seconds):
    # Each set keeps its last results, or the allocator would hand out the same cached memory each time.
    results = [None] * len(sets)

    def one_round():
        for turn, arguments in enumerate(sets):
            results[turn] = None
            results[turn] = function(**arguments)

    def capture(rounds):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            for _ in range(rounds):
                one_round()
        return graph

    captured, queue, rounds = captures and not waits_for_card(lambda: function(**sets[0])), one_round, 1
    if captured:
        first = capture(1)
        seconds(first.replay, 1)
        rounds = max(1, min(math.ceil(batch_seconds / seconds(first.replay, 1)), MOST_RUNS // len(sets)))
        queue = (first if rounds == 1 else capture(rounds)).replay
    low, median, high = (each / rounds / len(sets) for each in percentiles(queue, batch_seconds))
    return {"seconds": median, "spread": [low, high], "sets": len(sets), "captured": captured}


def check_and_time(case, peer, sets):
    inputs, ours = load(case)
    arguments = peer.prepare({**inputs, **case["parameters"]})
    # The first call compiles and tunes.
    is_special = any(values.is_floating_point() and not values.isfinite().all() for values in inputs.values())
    with machine.turn() if registry.form_of(case["operation"]).searches else contextlib.nullcontext():
        results = peer.function(**copy_of(arguments))
    check(case, results, ours, is_special)
    del results
    if not machine.on_card():
        return {}
    try:
        copies = [copy_of(arguments) for _ in range(sets)]
        with machine.turn():
            found = time(peer.function, copies, peer.captures, case["batch_seconds"])
            if case["is_small"]:
                found["host_seconds"] = host_seconds(lambda: peer.function(**copies[0]))
        return {"time": found}
    finally:
        copies = None
        torch.cuda.empty_cache()
