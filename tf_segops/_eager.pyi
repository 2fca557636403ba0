from typing import Any

class KernelError(Exception):
    """Its arguments are a status code and a message, as bytes."""

class DirectOp:
    def __init__(self, node: bytes, /) -> None: ...
    def run(self, context_handle: object, scope: str, inputs: tuple[Any, ...], /) -> Any:
        """The op's results, or NotImplemented if the call is one for TensorFlow's runtime."""
