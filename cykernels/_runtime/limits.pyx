"""The sizes at which calls change their path. Tests lower them, to reach every path quickly."""

from libc.math cimport INFINITY

limits = Limits(
    work_per_thread=4000,
    always_threaded_work=20e6,
    time_slice=150_000_000,
    products_between_clocks=1 << 16,
    min_streamed_bytes=4 << 20,
    max_stream_traffic=INFINITY,
    least_screen_gain=2,
    least_survivor_share=0,
    least_symmetric_work=7,
    min_masked_ids=4096,
)


def set_limits(changes):
    """Returns the limits that it replaces."""
    global limits
    previous = <dict>limits
    if unknown := changes.keys() - previous.keys():
        raise KeyError(unknown)
    limits = previous | changes
    return previous
