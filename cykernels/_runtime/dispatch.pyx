"""Which SIMD target the kernels use."""

import os

from cykernels._simd.api cimport CK_MAX_TARGETS, ck_find_targets, ck_target


cdef ck_target targets[CK_MAX_TARGETS]
cdef int target_count = ck_find_targets(targets)
cdef int active = 0


cdef const ck_target *active_target() noexcept nogil:
    return &targets[active]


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
