"""Commands in a process that is killed, or whose disk fills up, at a chosen moment."""

import multiprocessing
import os
import resource
import signal
import threading
from itertools import count

from plpi_ext.cli.main import main

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["plpi_ext.detect.training", "plpi_ext.iss.run", "plpi_ext.segment.training", "sabotage"]
)


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def in_a_write(descriptor, _):
    os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
    _die()


def a_moment_later(_, seconds):
    timer = threading.Timer(seconds, _die)
    timer.daemon = True
    timer.start()


def by_a_full_disk(*_):
    resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))


def _run(command, fault, write, seconds, said):
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    writes = count(1)
    os.fsync = lambda file: fault(file, seconds) if next(writes) == write else None
    try:
        main(command)
        said.send("")
    except BaseException as error:
        said.send(str(error) if isinstance(error, SystemExit) else repr(error))


def run_until(command, fault=None, write=0, seconds=0.0):
    """Strike as that atomic `write` ends. Returns the error, "killed", or "" if all is well."""
    heard, said = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=_run, args=(command, fault, write, seconds, said))
    process.start()
    process.join(240)
    assert process.exitcode in (0, -signal.SIGKILL), process.exitcode
    return heard.recv() if heard.poll() else "killed"
