import re
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import atexit, os, sys
import torch
from plpi_ext.engine import GuardedRunner

def report():
    print("threads", len(os.listdir("/proc/self/task")))

def run():
    GuardedRunner(torch.nn.Linear(1, 1), sys.argv[1], launcher="pytorch")
    report()

atexit.register(report)
report()
run()
"""


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="reads Linux's list of threads")
def test_no_thread_of_the_process_group_outlives_python(tmp_path, monkeypatch):
    """One that does aborts the process now and then, after the work is done."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (tmp_path / "run.py").write_text(SCRIPT)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node=1"]
    log = subprocess.check_output([*launch, tmp_path / "run.py", tmp_path], text=True, timeout=200)
    before, during, at_exit = map(int, re.findall(r"^threads (\d+)$", log, re.MULTILINE))
    assert during > before >= at_exit
