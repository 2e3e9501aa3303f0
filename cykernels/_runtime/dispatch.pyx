"""Which SIMD target the kernels use, and for which CPUs they are tuned."""

import os

from cykernels._simd.api cimport CK_MAX_TARGETS, ck_find_targets, ck_target


cdef extern from "api.h" nogil:
    bint ck_tuned_for_amd, ck_tuned_for_skylake

cdef ck_target targets[CK_MAX_TARGETS]
cdef int target_count = ck_find_targets(targets)
cdef int active = 0


cdef const ck_target *active_target() noexcept nogil:
    return &targets[active]


cdef bint tuned_for_amd() noexcept nogil:
    """See Note [Makers]."""
    return ck_tuned_for_amd


def current_tuning():
    return "amd" if ck_tuned_for_amd else "skylake" if ck_tuned_for_skylake else "default"


def use_tuning(name):
    """For tests: take the paths of one kind of CPU on any other."""
    global ck_tuned_for_amd, ck_tuned_for_skylake
    ck_tuned_for_amd, ck_tuned_for_skylake = name == "amd", name == "skylake"


def available_targets():
    """The targets that this CPU can run, best first."""
    return [targets[i].name.decode() for i in range(target_count)]


def current_target():
    return targets[active].name.decode()


def use_target(name):
    global active
    names = available_targets()
    if name not in names:
        raise ValueError(f"CYKERNELS_SIMD: {name!r} is not one of this CPU's targets, {names}")
    active = names.index(name)


use_target(os.environ.get("CYKERNELS_SIMD") or current_target())
