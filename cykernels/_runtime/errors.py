"""Errors from code that is not told which op it works for."""

import sys
from types import FrameType


def no_room(what: str) -> MemoryError:
    """The message starts with the public function, the outermost of our calls in progress."""
    function = ""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("cykernels."):
        function, frame = frame.f_code.co_name, frame.f_back
    return MemoryError(f"{function}: no room for {what}")
