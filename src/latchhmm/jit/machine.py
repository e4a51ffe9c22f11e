"""The CPU that kernels are compiled for, and LLVM's two services: making code, and loading it."""

import ctypes
import os
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding as llvm

# Code for a level of x86-64 runs on every CPU of that level, so a wheel or a container image
# that was built on one machine serves most others.
_V3 = "cx16 popcnt sahf ssse3 sse4.1 sse4.2 avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
_LEVELS = {"x86-64-v4": f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl", "x86-64-v3": _V3}
_Entry = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)


class NeedsRuntimeError(Exception):
    """Which operations numba leaves to its own C code depends on the platform."""


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str = ""


@cache
def target() -> Target:
    triple = llvm.get_process_triple()
    if os.environ.get("NUMBA_ENABLE_AVX") == "0" and triple.startswith("x86_64"):
        return Target(triple, "x86-64")
    if named := os.environ.get("NUMBA_CPU_NAME"):
        return Target(triple, named, os.environ.get("NUMBA_CPU_FEATURES", ""))
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on some systems.
        return Target(triple, llvm.get_host_cpu_name())
    for level, needed in _LEVELS.items():
        if all(features.get(name) for name in needed.split()):
            return Target(triple, level)
    return Target(triple, llvm.get_host_cpu_name(), features.flatten())


def checks_bounds() -> bool:
    """Whether kernels are compiled to raise IndexError. Numba reads the same variable."""
    return os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")


def object_code(module: llvm.ModuleRef, symbol: str, *, optimise: bool) -> bytes:
    """All but `symbol` becomes private, so that kernels cannot clash."""
    machine = _target_machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for value in *module.functions, *module.global_variables:
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes = builder.getModulePassManager() if optimise else llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, builder)
    for value in *module.functions, *module.global_variables:
        if value.is_declaration and value.name.startswith(("numba", "NRT", ".numba")):
            raise NeedsRuntimeError(f"{symbol} calls numba's {value.name}")
    return machine.emit_object(module)


def load(symbol: str, code: bytes) -> Callable[[tuple[Any, ...]], Any]:
    engine = _engine()
    if not engine.get_function_address(symbol):
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
    return _Entry(engine.get_function_address(symbol))


@cache
def _engine() -> llvm.ExecutionEngine:
    machine = _target_machine()
    llvm.check_jit_execution()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.close = lambda: None  # A thread may still be in a kernel when Python exits.
    return engine


def _target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = target()
    found = llvm.Target.from_triple(triple)
    relocation = {"x86-64": "static", "ppc64le": "pic"}.get(found.name, "default")
    return found.create_target_machine(cpu, features, opt=3, reloc=relocation, jit=True)
