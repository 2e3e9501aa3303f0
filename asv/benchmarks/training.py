"""The classifier's epoch beside its rivals', with the losses that show it is the same work."""

from importlib.util import find_spec

from . import require
from .classifier import TRAINERS, fresh_epoch
from .timing import Rounds


class Epoch(Rounds):
    param_names, params = ("library",), list(TRAINERS)
    warmup_time = 0

    def setup(self, library: str) -> None:
        if library == "cykernels":
            require("embedding_bag", "cross_entropy_and_grad", "embedding_bag_update")
        elif not find_spec(library):
            raise NotImplementedError(f"{library} is not installed")
        self.epoch = fresh_epoch(library)

    def time_epoch(self, library: str) -> None:
        self.epoch()

    def track_loss(self, library: str) -> float:
        return self.epoch()

    track_loss.unit = "nats"
