"""Decorators that compile hot loops with Numba and cache the machine code on disk.

A kernel that Python calls is an entry kernel. It is optimized once, together with private copies
of all the kernels that it calls, and only entry kernels are cached.
"""

import gc
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, cast

import numba
import numba.extending
from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import caching
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_PACKAGES_WITHOUT_KERNELS = {"analysis", "cli", "daemon"}
"""The top import layers. No kernel can depend on them, so editing them recompiles nothing."""

_MANGLED_PREFIX = "_ZN"
_WRAPPER_PREFIX = "_ZN7cpython"
_LOCAL_LINKAGES = (llvm.Linkage.private, llvm.Linkage.internal)
_BYTE = ir.IntType(8)(0)
_COMMON_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic


def jit_nogil[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` to run with the GIL released."""
    return cast(Function, Kernel(function, nogil=True, fastmath=False))


def jit_simd_nogil[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_nogil`, but sums may be reordered to vectorize. Inputs must be finite."""
    return cast(Function, Kernel(function, nogil=True, fastmath=True))


def jit_with_gil[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` to hold the GIL: below about 40 µs, releasing it costs more."""
    return cast(Function, Kernel(function, nogil=False, fastmath=False))


def jit_simd_with_gil[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_with_gil`, but sums may be reordered to vectorize. Inputs must be finite."""
    return cast(Function, Kernel(function, nogil=False, fastmath=True))


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` into its callers. A call would spill vectors and count array references."""
    return cast(Function, _create_callee(function, forceinline=True, _nrt=False))


def _create_callee(function: Callable[..., Any], **options: bool) -> Any:
    return numba.njit(no_cpython_wrapper=True, **_COMMON_OPTIONS, **options)(function)


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """A Numba dispatcher for calls from Python. Calls from kernels resolve to a separate one."""

    def __init__(self, function: Callable[..., Any], nogil: bool, fastmath: bool) -> None:
        options = {"nopython": True, "nogil": nogil, "fastmath": fastmath} | _COMMON_OPTIONS
        super().__init__(function, targetoptions=options)
        self._cache = _KernelCache(function)

    def compile(self, signature: Any) -> Any:
        """Load the code for `signature` from the cache, or else compile and cache it."""
        with global_compiler_lock:
            rtsys.initialize(self.targetctx)
            with _configure_compiler(self.targetctx.codegen()):
                return super().compile(signature)

    def is_cached(self, signature: Any) -> bool:
        """Return whether the cache holds current code for `signature`."""
        return self._cache.contains(signature, self.targetctx)

    @cached_property
    def _callee(self) -> Any:
        fastmath = self.targetoptions["fastmath"]
        return _create_callee(self.py_func, fastmath=fastmath, forceinline=False, _nrt=True)

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_


@contextmanager
def _configure_compiler(codegen: Any) -> Iterator[None]:
    """Make `codegen` create `_WholeProgramLibrary` objects, and pause garbage collection.

    `codegen` is shared with the kernels of any program that imports streamd, so it is restored.
    """
    previous_attributes, was_gc_enabled = vars(codegen).copy(), gc.isenabled()
    set_env = codegen.set_env
    codegen._library_class = _WholeProgramLibrary
    # A callee has no machine code, and so no variable that could hold its environment.
    codegen.set_env = lambda name, env: (
        codegen._engine.is_symbol_defined(name) and set_env(name, env)
    )
    gc.disable()
    try:
        yield
    finally:
        codegen.__dict__ = previous_attributes
        if was_gc_enabled:
            gc.enable()


class _WholeProgramLibrary(JITCodeLibrary):  # type: ignore[misc]
    """The LLVM module of one function, which gets machine code only if Python can call it.

    Numba's own class optimizes a callee and generates its code again at every level of callers.
    """

    _is_callee = False

    def _optimize_functions(self, module: Any) -> None:
        # The base class also builds a pass pipeline for each of the many declarations.
        module.data_layout = self._codegen._data_layout
        for function in _list_definitions(module):
            passes, pass_builder = self._codegen._function_pass_manager()
            passes.run(function, pass_builder)

    def _optimize_final_module(self) -> None:
        functions = _list_definitions(self._final_module)
        self._is_callee = not any(
            function.linkage == llvm.Linkage.external
            and (function.name.startswith(_WRAPPER_PREFIX) or _MANGLED_PREFIX in function.name[1:])
            for function in functions
        )
        if self._is_callee:
            return
        # With shared copies, the first one loaded would serve all callers. Under fastmath each may
        # order its sums differently, so results would depend on the order of loading. Internal
        # linkage is not enough: the JIT linker offers such symbols to other modules by name,
        # although the optimizer has changed their parameters.
        for function in functions:
            if function.linkage == llvm.Linkage.linkonce_odr and function.name.startswith(
                _MANGLED_PREFIX
            ):
                function.linkage = llvm.Linkage.private
        super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._is_callee:
            self._finalized = True
        else:
            super()._finalize_final_module()

    def serialize_using_object_code(self) -> tuple[str, str, tuple[bytes, bytes]]:
        """Return the cache entry, whose bitcode only names the exported symbols.

        The base class stores all bitcode for inlining, and parsing it is slow.
        """
        module, symbols = self._final_module, ir.Module()
        for value in (*module.functions, *module.global_variables):
            if not value.is_declaration and value.linkage not in _LOCAL_LINKAGES:
                ir.GlobalVariable(symbols, _BYTE.type, value.name).initializer = _BYTE
        bitcode = llvm.parse_assembly(str(symbols)).as_bitcode()
        return self.name, "object", (self._get_compiled_object(), bitcode)


def _list_definitions(module: Any) -> list[Any]:
    return [function for function in module.functions if not function.is_declaration]


class SourceHashLocator:
    """Numba's own choice of cache directory, with a source stamp that covers the whole package.

    Numba validates a cached kernel against its own file alone, although the kernel embeds the code
    and constants that it imports. After an upgrade it would keep running the old ones.
    """

    @staticmethod
    def from_function(py_func: Callable[..., Any], py_file: str) -> Any:
        for base in caching.CacheImpl._locator_classes:
            if locator := base.from_function(py_func, py_file):
                locator.get_source_stamp = _hash_sources
                return locator
        return None


class _KernelCacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (SourceHashLocator,)


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _KernelCacheImpl

    def contains(self, signature: Any, target_context: Any) -> bool:
        key = self._index_key(signature, target_context.codegen())
        return key in self._cache_file._load_index()

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # The base class first imports all of Numba's implementations, which only compiling needs.
        return self._load_overload(signature, target_context)


@cache
def _hash_sources() -> bytes:
    """Return a digest of every module that a kernel could depend on."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py")):
        if path.relative_to(_PACKAGE_DIRECTORY).parts[0] not in _PACKAGES_WITHOUT_KERNELS:
            digest.update(path.read_bytes())
    return digest.digest()
