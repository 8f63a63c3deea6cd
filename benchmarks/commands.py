"""Timing a whole process."""

import os
import subprocess
import sys

_REPORT_PEAK = """
import atexit, re, sys
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
"""
LKMND = "from lkmnd.cli import main; main()"


def time_process(measure, job, who, code, *args, env=None, once=False):
    """Time Python code in a new process, and record that process's peak memory."""
    command = [sys.executable, "-c", _REPORT_PEAK + code, *map(str, args)]
    settings = {"env": os.environ | (env or {}), "text": True}
    output = measure(job, who, lambda: subprocess.check_output(command, **settings), once=once)
    measure.record(memory=int(output.split()[-1]) / 1000)
