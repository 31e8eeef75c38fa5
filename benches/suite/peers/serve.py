"""Answers the suite: a line of JSON in, a line of JSON out. src/python.rs is the other side, and lists the requests."""

import functools
import importlib
import json
import os
import pkgutil
import sys
import traceback

import registry
from registry import Unavailable

HERE = os.path.dirname(os.path.abspath(__file__))


@functools.lru_cache(maxsize=None)
def import_all(package):
    for module in pkgutil.iter_modules([os.path.join(HERE, package)]):
        importlib.import_module(f"{package}.{module.name}")


def versions(card):
    import machine

    return {name: attempt(find) for name, find in machine.libraries(card).items()}


def evaluate(case, paths):
    """Every float is widened to f64 first."""
    import tensors

    import_all("forms")
    form = registry.form_of(case["operation"])
    inputs = {tensor["name"]: tensors.load(tensor, "cpu") for tensor in case["inputs"]}
    inputs = {name: values.double() if values.is_floating_point() else values for name, values in inputs.items()}
    results = tensors.as_list(form.function(**form.prepare({**inputs, **case["parameters"]})), len(paths))
    for values, path in zip(results, paths):
        tensors.save_doubles(values, path)


def peers_of(operation, card):
    import machine

    machine.choose(card)
    import_all("forms")
    import_all("rivals")
    form = registry.form_of(operation)
    found = {"eager": form}
    found.update((name, peer) for name, peer in registry.PEERS[operation].items() if peer.applies())
    if form.compiles:
        # Last, because it takes longest.
        found["torch.compile"] = form._replace(function=machine.compiled(form.function))
    return found


def peers(operation, card):
    return list(peers_of(operation, card))


def time(case, peer, sets, card):
    import timing

    return timing.check_and_time(case, peers_of(case["operation"], card)[peer], sets)


def compile(case, target):
    import tuning

    import_all("rivals")
    return tuning.compile_only(case, target, HERE)


def attempt(function, **arguments):
    try:
        return {"done": function(**arguments)}
    except (Unavailable, ModuleNotFoundError) as error:
        return {"unavailable": str(error)}
    except Exception as error:  # One peer's failure must not lose the others.
        traceback.print_exc()
        return {"failed": f"{type(error).__name__}: {error}".strip()[:600]}


def main():
    # What libraries print must not get among the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    methods = {method.__name__: method for method in (versions, evaluate, peers, time, compile)}
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps(attempt(methods[request.pop("do")], **request)), file=answers, flush=True)


if __name__ == "__main__":
    main()
