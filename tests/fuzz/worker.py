"""Judges programs in another process, so that a crash or a hang is one more verdict."""

import faulthandler
import gc
import multiprocessing
import os
import signal

from tests.fuzz.judge import Verdict, judge


def _serve(connection, judge):
    faulthandler.disable()
    os.environ["HYBRID_VERIFY"] = "1"
    gc.set_threshold(50_000)  # syntax trees are many small objects
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while program := connection.recv():
        connection.send(judge(program))


class Worker:
    def __init__(self, patience=120, judge=judge):
        self.patience, self._judge, self._process = patience, judge, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None

    def judge(self, program):
        if not self._process:
            context = multiprocessing.get_context("spawn")
            self._connection, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, self._judge), daemon=True)
            self._process.start()
            theirs.close()
        self._connection.send(program)
        if not self._connection.poll(self.patience):
            self.__exit__()
            return Verdict(kind="hang", failure=f"no answer in {self.patience} seconds")
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            code = self._process.exitcode
            self.__exit__()
            cause = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            return Verdict(kind="crash", failure=f"the process died of {cause}")
