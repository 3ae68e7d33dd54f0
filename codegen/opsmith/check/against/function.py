"""Someone's function, in another process, so that its crash is a finding and not the end of the run."""

import multiprocessing
import signal
from importlib.util import find_spec
from multiprocessing.connection import Connection
from typing import Any

from opsmith.check.against.messages import Failure, Greeting, Reply, Request
from opsmith.errors import OpsmithError


def _serve(connection: Connection, module: str, name: str, may_use_card: bool) -> None:
    """Only that process imports PyTorch."""
    from opsmith.check.against.worker import serve

    serve(connection, module, name, may_use_card)


class ForeignFunction:
    """`deaths` counts the processes that it has cost."""

    def __init__(self, label: str, may_use_card: bool) -> None:
        self.label, self.deaths, self._may_use_card = label, 0, may_use_card
        self._module, _, self._name = label.rpartition(":")
        if not (self._module and self._name):
            raise OpsmithError(f"--against takes MODULE:FUNCTION, such as my_kernels:rms_norm, not {label!r}")
        if not find_spec("torch"):
            raise OpsmithError("--against needs PyTorch, which is not installed")
        self.greeting = self._start()

    def call(self, request: Request) -> Reply:
        if self._connection.closed:
            self._start()
        self._connection.send(request)
        answer = self._answer()
        reply = Reply(failure=answer) if isinstance(answer, Failure) else answer
        if reply.failure and reply.failure.is_fatal:
            self.deaths += 1
            self.close()
        return reply

    def close(self) -> None:
        self._connection.close()
        self._process.kill()
        self._process.join()

    def _start(self) -> Greeting:
        # A forked process could not use a card.
        context = multiprocessing.get_context("spawn")
        self._connection, other_end = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(other_end, self._module, self._name, self._may_use_card)
        )
        self._process.start()
        other_end.close()
        greeting: Greeting | Failure = self._answer()
        if isinstance(greeting, Failure):
            self.close()
            raise OpsmithError(f"cannot import {self.label}: {greeting.text}")
        return greeting

    def _answer(self) -> Any:
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            status = self._process.exitcode or 0
            cause = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
            return Failure(f"its process {cause}", is_fatal=True, is_exception=False)
