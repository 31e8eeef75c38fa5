"""Each operation's PyTorch form, and its other peers."""

import collections

Form = collections.namedtuple("Form", "function prepare ties error compiles captures searches")
Peer = collections.namedtuple("Peer", "function prepare captures applies")

FORMS = {}
PEERS = collections.defaultdict(dict)


class Unavailable(Exception):
    """The peer does not do this case, or is not installed."""


def form(function=None, *, long=(), prepare=None, ties=(), error=None, compiles=True, captures=True, searches=False):
    """Marks the PyTorch form of the operation with the function's name, written as PyTorch's users would.

    It takes a case's inputs and parameters by name, and returns what the case expects, in order.

    long: the inputs that it wants as int64. They are converted before the clock starts.
    prepare: other work before the clock starts. It takes the same arguments, and gives a dict of new or changed ones.
    ties: the results that ties can change, so that a card's peers are not held to them.
    error: the relative distance from Biplane's results that a peer may have, if it is more than a few roundings.
    compiles: False if torch.compile has nothing to add.
    captures: False if it must wait for the card, so that no graph can hold it.
    searches: whether the library times its algorithms in the first call.
    """

    def prepared(arguments):
        arguments = {name: value.long() if name in long else value for name, value in arguments.items()}
        return {**arguments, **(prepare(**arguments) if prepare else {})}

    def register(function):
        FORMS[function.__name__] = Form(function, prepared, ties, error, compiles, captures, searches)
        return function

    return register(function) if function else register


def peer(name, *operations, prepare=None, applies=lambda: True):
    """Marks another way to do these operations. It takes and returns what their forms do, or raises Unavailable.

    applies: whether it is listed at all, on this machine.
    """

    def register(function):
        prepared = lambda arguments: {**arguments, **(prepare(**arguments) if prepare else {})}
        for operation in operations:
            PEERS[operation][name] = Peer(function, prepared, True, applies)
        return function

    return register


def form_of(operation):
    if operation not in FORMS:
        raise LookupError(f"peers/forms/ has no form named {operation}")
    return FORMS[operation]
