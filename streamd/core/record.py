"""A decorator for the immutable values that are created on every frame."""

from dataclasses import dataclass
from typing import dataclass_transform


@dataclass_transform(frozen_default=True)
def record[Value](cls: type[Value]) -> type[Value]:
    """Make `cls` a dataclass with slots, which is frozen for the type checker only.

    With `frozen=True`, the constructor sets each field through a call, and is four times slower.
    """
    return dataclass(slots=True)(cls)
