"""Base classes for the schemas of saved pipeline state.

A schema's field names are the stored keys. Renaming, adding or removing one changes the format,
which needs a new version and a migration.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError

from streamd.core.arrays import FloatArray
from streamd.core.validation import summarize_validation_error
from streamd.errors import InputError


class StateSchema(BaseModel):
    """A JSON object in saved state. An unknown or missing key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        for key, field in cls.model_fields.items():
            if not field.is_required():
                raise TypeError(f"{cls.__name__}.{key} has a default, which hides a missing key")

    @classmethod
    def parse_state(cls, state: object, description: str) -> Self:
        """Validate the JSON value `state`; raise InputError naming `description` and the key."""
        try:
            return cls.model_validate(state)
        except ValidationError as error:
            cause = summarize_validation_error(error)
            raise InputError(f"The saved {description} is invalid: {cause}") from error

    def to_json(self) -> dict[str, Any]:
        """Return the state as JSON values, with keys in field order."""
        return self.model_dump(mode="json")


class VersionedState(StateSchema):
    """The top-level object of one pipeline stage's state."""

    VERSION: ClassVar[int] = 1
    """The format version that this release reads and writes."""

    version: int

    @classmethod
    def parse_state(cls, state: object, description: str) -> Self:
        """Check the version first, so that a newer format is not reported as invalid keys."""
        if isinstance(state, Mapping) and (version := state.get("version")) != cls.VERSION:
            raise InputError(
                f"The saved {description} has version {version}; this release reads {cls.VERSION}"
            )
        return super().parse_state(state, description)


def make_grid_codec(shape: tuple[int, ...]) -> tuple[PlainValidator, PlainSerializer]:
    """Return `Annotated` metadata that stores an array of `shape` as lists, to two decimals."""

    def parse_grid(values: Any) -> FloatArray:
        try:
            grid = np.array(values, np.float64)
        except TypeError as error:
            raise ValueError(f"expected numbers: {error}") from error
        if grid.shape != shape:
            raise ValueError(f"expected an array of shape {shape}, not {grid.shape}")
        return grid

    return PlainValidator(parse_grid), PlainSerializer(lambda grid: grid.round(2).tolist())
