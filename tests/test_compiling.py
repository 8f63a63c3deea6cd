"""When a compiled kernel is loaded from the disk, and when it is compiled again."""

import ast
import inspect
import os
import subprocess
import sys
from importlib import import_module
from pkgutil import walk_packages

import lkmnd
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


def calls_from_python(node):
    """What some code calls outside kernels and their helpers."""
    if {"kernel", "inline"} & set(map(ast.unparse, getattr(node, "decorator_list", []))):
        return set()
    own = {ast.unparse(node.func)} if isinstance(node, ast.Call) else set()
    return own.union(*map(calls_from_python, ast.iter_child_nodes(node)))


def test_only_kernels_call_inline_helpers():
    """A helper is cached only inside a kernel, so a call from Python compiles it in every run."""
    helpers = []
    called = []
    for found in walk_packages(lkmnd.__path__, "lkmnd."):
        if found.name.split(".")[1] not in ("evaluation", "kernels", "models"):
            continue
        module = import_module(found.name)
        used = calls_from_python(ast.parse(inspect.getsource(module)))
        for name, value in vars(module).items():
            if type(value).__name__ == "CPUDispatcher" and value.targetoptions.get("forceinline"):
                helpers.append(name)
                called += [f"{found.name}: {name}"] * (name in used)
    assert "days_between" in helpers
    assert called == []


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
