"""The asv suite, and the workloads that it shares with the comparison.

asv imports every module here and then forks, and a forked cykernels keeps to one thread. So no
module may import cykernels, or a peer, before a benchmark's `setup`.
"""

import os
import sys

_forked_with_cykernels = False


def _note_fork() -> None:
    global _forked_with_cykernels
    _forked_with_cykernels = "cykernels" in sys.modules


os.register_at_fork(after_in_child=_note_fork)


def require(*functions: str) -> None:
    """Skip a benchmark on a commit that lacks one of cykernels' `functions`."""
    if _forked_with_cykernels:
        raise RuntimeError("a benchmark module imports cykernels at its top; do that in setup")
    import cykernels

    for function in functions:
        if not hasattr(cykernels, function):
            raise NotImplementedError(f"this commit has no {function}")
