"""Forks a child for each collector that the daemon asks for, which spares each a start of Python.

Standard input is a socket. Each of its messages has a socket for the answer, and JSON with the
collector's module and function, and its Subject. The answer is a line with the child's pid, and
then the Evidence as JSON, or else "!" and why it failed.
"""

import gc
import json
import os
import signal
import socket
from contextlib import suppress
from importlib import import_module
from typing import TextIO

from ..model import codec
from ..model.evidence import Subject

_LONGEST_REQUEST = 1 << 18


def answer(module: str, function: str, subject: str, out: TextIO) -> None:
    # If the daemon has given up waiting, this fails.
    print(os.getpid(), file=out, flush=True)
    try:
        collect = getattr(import_module(module), function)
        text = codec.dumps(collect(codec.parse(Subject, subject)))
    except Exception as error:
        text = "!" + (str(error).rpartition(": ")[2] or type(error).__name__)
    print(text, end="", file=out, flush=True)


def serve(requests: socket.socket) -> None:
    # The kernel then reaps the children.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (message := socket.recv_fds(requests, _LONGEST_REQUEST, 1))[0]:
        request, (fd,), *_ = message
        module, function, subject = json.loads(request)
        os.set_inheritable(fd, False)
        # Later children then have the module and the decoders too. This one reports a failure.
        with suppress(Exception):
            import_module(module)
            codec.parse(Subject, subject)
        # A child's garbage collector would otherwise copy every page that it shares.
        gc.freeze()
        try:
            is_child = not os.fork()
        except OSError:
            # The daemon sees the socket close with no pid, and asks again later.
            is_child = False
        if is_child:
            try:
                requests.close()
                os.open(os.devnull, os.O_RDONLY)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                answer(module, function, subject, os.fdopen(fd, "w", errors="backslashreplace"))
            finally:
                os._exit(0)
        os.close(fd)


serve(socket.socket(fileno=0))
