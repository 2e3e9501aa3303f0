"""Builds the Cython modules, and the vector layer once for each SIMD target.

CYKERNELS_OPENMP=0 builds without threads. CYKERNELS_CHECKED=1 adds AddressSanitizer,
UndefinedBehaviorSanitizer and Cython's bounds checks.
"""

import gc
import os
import re
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError, PlatformError

PLATFORM = sysconfig.get_platform()  # Of the result, which a cross build sets.
CHECKED = os.environ.get("CYKERNELS_CHECKED") == "1"
SERIAL = os.environ.get("CYKERNELS_OPENMP") == "0"
SIMD, RUNTIME = Path("cykernels/_simd"), Path("cykernels/_runtime")
# setuptools rebuilds by file times alone, so builds with different flags must share no folder.
BUILD = Path("build", "checked" if CHECKED else "", "serial" if SERIAL else "")
GENERATED = BUILD / "cython"
SHARED_UTILITIES = "cykernels._cyutility"  # Memoryview support, compiled once for all modules.
USES_OPENMP = tuple(
    f"cykernels._{name}" for name in ("runtime.threads", "shared", "scoring", "updates", "kernels")
)

AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
TARGETS_BY_MACHINE = {"x86_64": {"avx512": AVX512, "avx2": AVX2}, "arm64": {"neon": []}}
MACHINE_ALIASES = {"amd64": "x86_64", "aarch64": "arm64"}
# The folders of _simd that are compiled for each target, with the bits of their working types.
VECTOR_UNITS = {name: (32, 64) for name in ("arithmetic", "exact", "head", "products")}
VECTOR_UNITS |= {name: (32,) for name in ("copies", "gguf_products", "screen")}

# Each rounding is written out, so the compiler must fuse nothing.
FLAGS = ["-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fvisibility=hidden"]
# Or these mistakes would show only at run time.
FLAGS += ["-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if CHECKED else []
CHECKS = [*SANITIZERS, "-g1", "-fno-wrapv"]
# A memoryview is 200 bytes, which every call that is not inlined must copy.
OPTIMIZED = ["-g0", "-finline-limit=1000", "-ftree-vectorize"]
MODULE_FLAGS = [*FLAGS, *(["-O0", *CHECKS] if CHECKED else ["-O1", *OPTIMIZED])]
VECTOR_FLAGS = [*FLAGS, *(["-O1", *CHECKS] if CHECKED else ["-O3", "-g0", "-falign-loops=32"])]
# Most modules only plan and call the vector layer, and -O1 compiles them in 0.6 of -O2's time.
# Modules with these prefixes have inner loops of their own, and get the vector layer's flags.
LOOPS_IN_CYTHON = ("accumulation", "cross_entropy", "grouping", "index_sample", "sorting")
LOOPS_IN_CYTHON += ("assignment", "cluster_sums", "masks", "sources")
# GCC would inline all of these modules' specialisations into one function, whose frame would nearly
# fill a 32 KiB stack. They are compiled without that inlining.
LARGE_FRAMES = ("softmax", "cross_entropy", "soft_cross_entropy")
# GCC for x86 otherwise clears each memoryview with `rep stos`, which slows small calls by 7%.
PLAIN_STORES = ["-mstringop-strategy=libcall"]
# Otherwise GCC spends a twentieth of its time noting where each macro was expanded.
UNTRACKED_MACROS = ["-ftrack-macro-expansion=0"]

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "infer_types": True,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,
    "emit_code_comments": CHECKED,  # They are half of the generated C.
    "freethreading_compatible": True,
}

OPENMP_PROBE = "#include <omp.h>\nint probe(void) { return _OPENMP + omp_get_max_threads(); }\n"
AVX_VNNI_PROBE = '__asm__("{vex} vpdpbusd %ymm0, %ymm0, %ymm0");'  # Needs binutils 2.36.
CLANG_PROBE = "#ifndef __clang__\n#error not Clang\n#endif\n"
NEEDS_CLANG = """\
cykernels cannot be built for Windows with this compiler. MSVC has no vector types, and MinGW's
GCC misaligns AVX registers on the stack. Install a wheel instead:

    pip install cykernels-<version>-<python>-win_amd64.whl

Each release has them. To make one from this source, run `.ci/windows --build-only` on Linux or
in WSL. book/testing.md has the details."""


def simd_targets(machines: list[str]) -> dict[str, list[str]]:
    """Each SIMD target's flags. A universal2 build for macOS has two machines."""
    targets = {}
    for machine in machines:
        only_this_machine = ["-arch", machine] if len(machines) > 1 else []
        for name, flags in TARGETS_BY_MACHINE.get(machine, {}).items():
            targets[name] = flags + only_this_machine
    # Where hardly any CPU needs the generic target, it is not worth a third of the build's time.
    return targets | {"generic": ["-O1"] if targets else []}


def openmp_candidates() -> Iterator[tuple[list[str], list[str]]]:
    """Flags for the compiler and for the linker that may turn OpenMP on."""
    yield ["-fopenmp"], ["-fopenmp"]
    if not PLATFORM.startswith("macosx"):
        return
    # Apple's Clang compiles OpenMP, but its driver refuses -fopenmp and it has no runtime.
    conda = [sys.base_prefix, os.environ.get("CONDA_PREFIX")]
    homebrew = [os.environ.get("HOMEBREW_PREFIX"), "/opt/homebrew", "/usr/local"]
    for prefix in conda + [f"{root}/opt/libomp" for root in homebrew if root]:
        if prefix and Path(prefix, "lib/libomp.dylib").exists():
            yield (
                ["-Xpreprocessor", "-fopenmp", f"-I{prefix}/include"],
                [f"{prefix}/lib/libomp.dylib", f"-Wl,-rpath,{prefix}/lib"],
            )


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        if PLATFORM.startswith("win") and (
            self.compiler.compiler_type == "msvc" or not self.can_build(CLANG_PROBE)
        ):
            raise PlatformError(NEEDS_CLANG)
        compile_openmp, link_openmp = self.openmp_flags()
        plain_stores = PLAIN_STORES if self.can_build("int probe;", PLAIN_STORES) else []
        if self.can_build("int probe;", UNTRACKED_MACROS):
            self.compiler.compiler_so += UNTRACKED_MACROS
        avx2 = simd_targets(self.machines()).get("avx2")
        has_avx_vnni = avx2 is not None and self.can_build(AVX_VNNI_PROBE, avx2)
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # Cython alone leaves cores idle.
            vector_layer = self.start_vector_layer(pool, has_avx_vnni)
            self.generate_c()
        for extension in self.extensions:
            extension.extra_compile_args = extension.extra_compile_args + plain_stores
            if extension.name.startswith(USES_OPENMP):
                extension.extra_compile_args += compile_openmp
                extension.extra_link_args = extension.extra_link_args + link_openmp
            if extension.name == "cykernels._runtime.dispatch":
                extension.extra_objects = [path for job in vector_layer for path in job.result()]
                extension.define_macros += [("CK_HAS_AVX_VNNI_UNIT", "1")] * has_avx_vnni
        self.parallel = self.parallel or True
        super().build_extensions()

    def can_build(
        self, code: str, compile_flags: Sequence[str] = (), link_flags: Sequence[str] = ()
    ) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text(code)
            try:
                objects = self.compiler.compile(
                    [str(probe)], folder, extra_postargs=list(compile_flags)
                )
                self.compiler.link_shared_object(
                    objects, self.get_ext_filename("probe"), folder, extra_postargs=list(link_flags)
                )
            except (CompileError, LinkError):
                return False
        return True

    def openmp_flags(self) -> tuple[list[str], list[str]]:
        if SERIAL:
            return [], []
        for flags in openmp_candidates():
            if self.can_build(OPENMP_PROBE, *flags):
                return flags
        self.warn("the compiler has no OpenMP, so cykernels will use one thread: see README.md")
        return [], []

    def generate_c(self) -> None:
        """Cython is slow, so it runs only once the compiler has been checked."""
        gc.set_threshold(100_000)  # Collecting would take a fifth of its time.
        GENERATED.mkdir(parents=True, exist_ok=True)
        generated = cythonize(
            self.extensions,
            build_dir=str(GENERATED),
            nthreads=os.cpu_count() or 0,
            shared_utility_qualified_name=SHARED_UTILITIES,
            compiler_directives=DIRECTIVES,
        )
        sources = {extension.name: extension.sources for extension in generated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]

    def machines(self) -> list[str]:
        """On macOS, -arch flags from Python's own build or from ARCHFLAGS have the last word."""
        named = re.findall(r" -arch (\w+)", " ".join(self.compiler.compiler_so))
        machine = PLATFORM.split("-")[-1]
        return sorted(set(named)) or [MACHINE_ALIASES.get(machine, machine)]

    def start_vector_layer(
        self, pool: ThreadPoolExecutor, has_avx_vnni: bool
    ) -> list[Future[list[str]]]:
        targets = simd_targets(self.machines())

        def compile_unit(target: str, unit: str, bits: int) -> list[str]:
            return self.compiler.compile(
                [str(SIMD / unit / f"{unit}.c")],
                output_dir=f"{self.build_temp}/{target}{bits}",
                macros=[
                    ("CK_TARGET", target),
                    (f"CK_TARGET_{target}", "1"),
                    ("CK_BITS", str(bits)),
                ],
                extra_postargs=VECTOR_FLAGS + targets[target],
            )

        units = [(unit, bits) for unit, all_bits in VECTOR_UNITS.items() for bits in all_bits]
        jobs = [(target, *unit) for unit in units for target in targets]
        jobs += [("avx2", "avx_vnni", 32)] * has_avx_vnni
        return [pool.submit(compile_unit, *job) for job in jobs]


def extension(name: str, source: Path) -> Extension:
    is_dispatch = source.name == "dispatch.pyx"
    patterns = ["*.[ch]"] if is_dispatch else ["api.h", "traits.h"]
    headers = [path for pattern in (*patterns, "*.inc") for path in SIMD.rglob(pattern)]
    headers += RUNTIME.glob("*.h")
    flags = VECTOR_FLAGS if source.name.startswith(LOOPS_IN_CYTHON) else MODULE_FLAGS
    if source.stem in LARGE_FRAMES:
        flags = [*flags, "-fno-inline-functions-called-once"]
    return Extension(
        name,
        [str(source), *([str(SIMD / "targets.c")] if is_dispatch else [])],
        depends=sorted(map(str, headers)),
        include_dirs=[str(SIMD), str(RUNTIME), numpy.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),  # Else older headers hide the allocator.
        ],
        extra_compile_args=flags,
        extra_link_args=SANITIZERS,
    )


if __name__ == "__main__":  # Cython's worker processes may import this file.
    modules = [
        extension(".".join(path.with_suffix("").parts), path)
        for path in sorted(Path("cykernels").rglob("*.pyx"))
    ]
    setup(
        cmdclass={"build_ext": BuildExtensions},
        options={"build": {"build_base": str(BUILD)}},
        ext_modules=[extension(SHARED_UTILITIES, GENERATED / "_cyutility.c"), *modules],
    )
