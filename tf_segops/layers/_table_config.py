"""What a layer needs to know of each of its tables."""

import dataclasses
import math
from typing import Any

import numpy as np

from tf_segops._keras import keras
from tf_segops._runtime.arguments import check_choice
from tf_segops._tables.keys import KEY_KINDS, MAX_HASHED_ROWS


def check_positive(name: str, value: object) -> None:
    if not hasattr(value, "__index__") or value.__index__() < 1:
        raise ValueError(f"{name} must be a positive integer, got {value!r}")


@dataclasses.dataclass(eq=False)
class TableConfig:
    """A table of an `EmbeddingBagCollection`.

    >>> so.layers.TableConfig(100_000, 16, keys="hashed", batch_l2=1e-6).rows
    100000

    Args:
      rows: The number of rows.
      width: Their width.
      initializer: A Keras initializer, or an array of pretrained rows. By default, the layer's.
      trainable: False freezes the table.
      batch_l2: Each call adds to the loss this times the sum of squares of the distinct rows that
        it uses.
      keys: "index" if ids are row numbers, or "hashed" for any integers or strings.
    """

    rows: int
    width: int
    _: dataclasses.KW_ONLY
    initializer: Any = None
    trainable: bool = True
    batch_l2: float = 0.0
    keys: str = "index"

    def __post_init__(self) -> None:
        check_positive("rows", self.rows)
        check_positive("width", self.width)
        check_choice("keys", self.keys, KEY_KINDS)
        self.rows, self.width, self.batch_l2 = int(self.rows), int(self.width), float(self.batch_l2)
        if not 0 <= self.batch_l2 < math.inf:
            raise ValueError(f"batch_l2 must be finite and not negative, got {self.batch_l2}")
        if self.is_keyed and self.rows > MAX_HASHED_ROWS:
            raise ValueError(f"a hashed table has at most {MAX_HASHED_ROWS} rows, got {self.rows}")
        if not self.is_pretrained:
            self.initializer = keras.initializers.get(self.initializer)
        elif (shape := tuple(np.shape(self.initializer))) != (self.rows, self.width):
            raise ValueError(
                f"the pretrained rows must have shape {(self.rows, self.width)}, got {shape}"
            )

    @property
    def is_keyed(self) -> bool:
        return self.keys != "index"

    @property
    def is_pretrained(self) -> bool:
        return isinstance(self.initializer, (list, tuple)) or hasattr(self.initializer, "shape")

    def get_config(self) -> dict[str, Any]:
        """Pretrained rows are saved as weights, and the layer records what is frozen."""
        config = {name: getattr(self, name) for name in ("rows", "width", "batch_l2", "keys")}
        if self.initializer is not None and not self.is_pretrained:
            config["initializer"] = keras.initializers.serialize(self.initializer)
        return config
