"""The base of every group of settings that users write."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from lkmnd.errors import InputError, explain


class Settings(BaseModel, extra="forbid"):
    """Settings that refuse unknown keys."""

    @classmethod
    def check(cls, settings: Mapping[str, Any]) -> Self:
        """Validate settings, raising an error fit to show."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise InputError(explain(error, cls.model_fields)) from None
