"""Builds the Cython modules, and the vector layer once for each SIMD target.

CYKERNELS_OPENMP=0 builds without threads. CYKERNELS_CHECKED=1 adds AddressSanitizer,
UndefinedBehaviorSanitizer and Cython's bounds checks.
"""

import os
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

CHECKED = os.environ.get("CYKERNELS_CHECKED") == "1"
SERIAL = os.environ.get("CYKERNELS_OPENMP") == "0"
SIMD = Path("cykernels/_simd")
# setuptools rebuilds by file times alone, so builds with different flags must share no folder.
BUILD = Path("build", "checked" if CHECKED else "", "serial" if SERIAL else "")
GENERATED = BUILD / "cython"
SHARED_UTILITIES = "cykernels._cyutility"  # Memoryview support, compiled once for all modules.
USES_OPENMP = ("cykernels._runtime.threads", "cykernels._kernels.")

AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
TARGETS_BY_MACHINE = {
    "x86_64": {"avx512": AVX512, "avx2": AVX2},
    "aarch64": {"neon": []},
    "arm64": {"neon": []},
}
TARGETS = TARGETS_BY_MACHINE.get(sysconfig.get_platform().split("-")[-1], {})
# Where hardly any CPU needs the generic target, it is not worth a third of the build's time.
TARGETS["generic"] = ["-O1"] if TARGETS else []
VECTOR_UNITS = [("arithmetic.c", 32), ("arithmetic.c", 64), ("copies.c", 32)]
VECTOR_UNITS += [("head.c", 32), ("head.c", 64)]

# Each rounding is written out, so the compiler must fuse nothing.
FLAGS = ["-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fvisibility=hidden"]
FLAGS += ["-Werror=implicit-function-declaration"]  # Or the mistake shows only at import.
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if CHECKED else []
# A memoryview is 200 bytes, which every call that is not inlined must copy.
OPTIMIZED = ["-O2", "-g0", "-finline-limit=1000"]
MODULE_FLAGS = [*FLAGS, *SANITIZERS, *(["-O1", "-g1", "-fno-wrapv"] if CHECKED else OPTIMIZED)]
VECTOR_FLAGS = MODULE_FLAGS if CHECKED else [*FLAGS, "-O3", "-g0", "-falign-loops=32"]


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        openmp = self.openmp_flags()
        for extension in self.extensions:
            if extension.name.startswith(USES_OPENMP):
                extension.extra_compile_args = [*extension.extra_compile_args, *openmp]
                extension.extra_link_args = [*extension.extra_link_args, *openmp]
            if extension.name == "cykernels._runtime.dispatch":
                extension.extra_objects = self.compile_vector_layer()
        self.parallel = self.parallel or True
        super().build_extensions()

    def openmp_flags(self) -> list[str]:
        if SERIAL:
            return []
        flags = ["-fopenmp"]
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads(); }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=flags)
            except (CompileError, LinkError):
                self.warn("the compiler has no OpenMP, so cykernels will use one thread")
                return []
        return flags

    def compile_vector_layer(self) -> list[str]:
        def compile_unit(target: str, source: str, bits: int) -> list[str]:
            return self.compiler.compile(
                [str(SIMD / source)],
                output_dir=f"{self.build_temp}/{target}{bits}",
                macros=[
                    ("CK_TARGET", target),
                    (f"CK_TARGET_{target}", "1"),
                    ("CK_BITS", str(bits)),
                ],
                extra_postargs=VECTOR_FLAGS + TARGETS[target],
            )

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            jobs = [pool.submit(compile_unit, t, *unit) for t in TARGETS for unit in VECTOR_UNITS]
        return [path for job in jobs for path in job.result()]


def extension(name: str, source: Path) -> Extension:
    is_dispatch = source.name == "dispatch.pyx"
    headers = SIMD.rglob("*.[ch]") if is_dispatch else SIMD.glob("*api.h")
    return Extension(
        name,
        [str(source), *([str(SIMD / "targets.c")] if is_dispatch else [])],
        depends=sorted(map(str, headers)),
        include_dirs=[str(SIMD), numpy.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),  # Else older headers hide the allocator.
        ],
        # index_sample's inner loops are written in Cython, and need unrolling.
        extra_compile_args=VECTOR_FLAGS if "index_sample" in name else MODULE_FLAGS,
        extra_link_args=SANITIZERS,
    )


GENERATED.mkdir(parents=True, exist_ok=True)
modules = [
    extension(".".join(path.with_suffix("").parts), path)
    for path in sorted(Path("cykernels").rglob("*.pyx"))
]
setup(
    cmdclass={"build_ext": BuildExtensions},
    options={"build": {"build_base": str(BUILD)}},
    ext_modules=cythonize(
        [*modules, extension(SHARED_UTILITIES, GENERATED / "_cyutility.c")],
        build_dir=str(GENERATED),
        shared_utility_qualified_name=SHARED_UTILITIES,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "infer_types": True,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    ),
)
