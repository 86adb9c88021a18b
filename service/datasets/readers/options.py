"""Options for reading a file, for when detection guesses wrongly."""

import io
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ReadOptions(BaseModel):
    """Each is detected from the file when it is left out."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    encoding: str | None = Field(default=None, description="The text encoding, such as `cp1250`.")
    delimiter: str | None = Field(
        default=None, description="The character between fields, or `tab` or `space`."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark, which decides numbers such as 1,234."
    )
    day_first: bool | None = Field(
        default=None, description="Whether 01/02/2024 is the 1st of February."
    )
    keep_na: bool | None = Field(
        default=None, description="Whether NA, null and the like are categories among other words."
    )
    header: bool | None = Field(default=None, description="Whether a row names the columns.")
    skip_rows: int | None = Field(
        default=None,
        ge=0,
        le=1000,
        description="How many rows lie above the table, empty ones aside.",
    )
    sheet: str | None = Field(default=None, description="The name of the workbook's sheet to read.")
    image_size: int | None = Field(
        default=None,
        ge=4,
        le=512,
        description="The longer side that images are brought to: their own, up to 64, by default.",
    )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is not a text encoding; try utf-8 or cp1252") from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        if given is None:
            return None
        delimiter = _DELIMITER_NAMES.get(given, given)
        if len(delimiter) != 1 or delimiter in '"\r\n\0':
            raise ValueError(f"{given!r} cannot separate fields; give one character, or tab")
        return delimiter
