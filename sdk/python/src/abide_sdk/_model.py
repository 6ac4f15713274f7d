"""The base class of the generated types."""

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """A value of the HTTP API. Fields that are newer than this package are in `model_extra`."""

    # A program uses few of the types, and building them all would slow its start.
    model_config = ConfigDict(extra="allow", populate_by_name=True, defer_build=True)
