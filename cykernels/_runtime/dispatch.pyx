"""Which SIMD target the kernels use, and for which kind of CPU they are tuned."""

import os

from cykernels._simd.api cimport CK_MAX_TARGETS, CK_N_TUNINGS, Target, Tuning, ck_find_targets


cdef extern from "api.h" nogil:
    const Tuning ck_tunings[]
    Tuning ck_active_tuning

cdef const Target *targets[CK_MAX_TARGETS]
cdef int n_targets = ck_find_targets(targets)
target, tuning = targets[0], &ck_active_tuning


def use_tuning(name):
    """For tests: take the paths of one kind of CPU on any other. Returns the name it replaces."""
    names, previous = [ck_tunings[i].name.decode() for i in range(CK_N_TUNINGS)], tuning.name
    tuning[0] = ck_tunings[<int>names.index(name)]
    return previous.decode()


def available_targets():
    """The targets that this CPU can run, best first."""
    return [targets[i].name.decode() for i in range(n_targets)]


def current_target():
    return target.name.decode()


def use_target(name):
    global screen_kernel, target
    names = available_targets()
    if name not in names:
        raise ValueError(f"CYKERNELS_SIMD: {name!r} is not one of this CPU's targets, {names}")
    target = targets[<int>names.index(name)]
    screen_kernel = target.screen


def current_screen():
    return screen_kernel.name.decode() if screen_kernel else None


def use_screen(bint on):
    """For tests and benchmarks: search without the target's screen, or with it again."""
    global screen_kernel
    screen_kernel = target.screen if on else NULL


use_target(os.environ.get("CYKERNELS_SIMD") or current_target())
