"""Replaces an index's snapshot by the next. It is compiled so that Ctrl-C cannot stop it midway."""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident

from cykernels._inputs.row_ids cimport RowIds
from cykernels._updates.locks cimport lock_object


@cython.final
cdef class Latest:
    cdef object _snapshot
    cdef object changing_thread

    def __init__(self, snapshot):
        self._snapshot = snapshot

    @property
    def snapshot(self):
        with cython.critical_section(self):
            return self._snapshot

    def change(self, op, make, *args):
        """`make(snapshot, *args)` gives the next snapshot, and the result. Changes take turns."""
        cdef RowIds ids
        with lock_object(self):
            thread = <object>PyThread_get_thread_ident()
            if self.changing_thread == thread:
                raise RuntimeError(
                    f"{op}: the index cannot be changed from a callback or a signal handler that "
                    "runs during another change"
                )
            self.changing_thread = thread
            try:
                previous = self._snapshot  # Held, so that freeing it waits until the end.
                snapshot, result = make(previous, *args)
                ids = snapshot.ids
                ids.commit()
                with cython.critical_section(self):
                    self._snapshot = snapshot
            finally:
                self.changing_thread = None
        return result
