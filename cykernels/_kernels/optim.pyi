from typing import Any

SGD: int
ADAGRAD: int
ROWWISE_ADAGRAD: int
ADAM: int

def step(*arguments: Any) -> None: ...
def bag_step(*arguments: Any) -> None: ...
