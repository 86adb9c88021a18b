"""Things that a user should know about a table, a plan or a result."""

from pydantic import BaseModel, Field


class JobWarning(BaseModel):
    code: str = Field(description="What kind of warning this is, such as `leak` or `identifier`.")
    column: str | None = Field(None, description="The column that it concerns, if any.")
    message: str
