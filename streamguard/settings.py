"""The base of everything that is read from a recipe or a model file."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Validated, immutable settings, in which a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
