"""Answers the suite: a line of JSON in, a line of JSON out. src/python.rs is the other side."""

import importlib
import json
import os
import pkgutil
import sys
import traceback

import registry


def import_all(package):
    for module in pkgutil.iter_modules([os.path.join(os.path.dirname(__file__), package)]):
        importlib.import_module(f"{package}.{module.name}")


class Server:
    def start(self):
        import torch

        import_all("forms")
        return torch.__version__

    def evaluate(self, case, paths):
        """Writes what the PyTorch form gives on the CPU, with every float widened to f64."""
        import tensors

        if case["operation"] not in registry.FORMS:
            raise registry.Unavailable(f"peers/forms/ has no form named {case['operation']}")
        form = registry.FORMS[case["operation"]]
        inputs = {tensor["name"]: tensors.load(tensor, "cpu") for tensor in case["inputs"]}
        inputs = {name: values.double() if values.is_floating_point() else values for name, values in inputs.items()}
        results = tensors.as_list(form.function(**form.prepare({**inputs, **case["parameters"]})))
        if len(results) != len(paths):
            raise ValueError(f"the form gives {len(results)} results, and the case expects {len(paths)}")
        for values, path in zip(results, paths):
            tensors.save_doubles(values, path)


def main():
    # What libraries print must not get among the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    server = Server()
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = {"done": getattr(server, request.pop("do"))(**request)}
        except (registry.Unavailable, ModuleNotFoundError) as error:
            answer = {"unavailable": str(error)}
        except Exception as error:  # One peer's failure must not lose the others.
            answer = {"failed": "".join(traceback.format_exception_only(type(error), error)).strip()[:600]}
            traceback.print_exc()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
