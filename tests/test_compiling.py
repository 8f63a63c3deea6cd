"""When a compiled kernel is loaded from the disk, and when it is compiled again."""

import os
import subprocess
import sys

from tests.helpers import CONFIGS

FILES = {
    "constants": "STEP = 1",
    "inner": """
from lkmnd.kernels import inline
from constants import STEP
@inline
def step(x): return x + STEP
""",
    "outer": """
from lkmnd.kernels import inline
from inner import step
@inline
def twice(x): return step(step(x))
""",
    "model": """
from lkmnd.kernels import kernel
from outer import twice
@kernel
def run(x): return twice(x)
""",
    "other_model": """
from lkmnd.kernels import kernel
@kernel
def run(x): return x
""",
}
REPORT = """
import model, other_model
for kernel in (model.run, other_model.run):
    print(kernel(10), "loaded" if kernel.stats.cache_hits else "compiled")
"""


def python(code, folder, **variables):
    environment = os.environ | {"PYTHONPATH": str(CONFIGS.parent)} | variables
    command = [sys.executable, "-B", "-c", code]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).splitlines()


def test_a_kernel_is_compiled_again_just_when_something_in_it_changes(tmp_path):
    for name, source in FILES.items():
        (tmp_path / f"{name}.py").write_text(source)
    assert python(REPORT, tmp_path) == ["12 compiled", "10 compiled"]
    assert python(REPORT, tmp_path) == ["12 loaded", "10 loaded"]

    (tmp_path / "inner.py").write_text(FILES["inner"].replace("x + STEP", "x - STEP"))
    assert python(REPORT, tmp_path) == ["8 compiled", "10 loaded"]
    (tmp_path / "constants.py").write_text("STEP = 3")
    assert python(REPORT, tmp_path) == ["4 compiled", "10 loaded"]


VECTORS = """
import numba, numpy as np
from lkmnd.kernels import kernel, simd

@kernel
def squares(values):
    vector = simd.load(values, 0)
    return simd.total(vector * vector)

print(squares(np.full(16, 2, np.float32)))
print(type(numba.njit(lambda: 0)).__name__)
"""


def test_disabling_the_jit_reaches_the_users_code_but_breaks_no_kernel(tmp_path):
    assert python(VECTORS, tmp_path, NUMBA_DISABLE_JIT="1") == ["64.0", "function"]
