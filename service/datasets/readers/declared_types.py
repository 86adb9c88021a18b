"""What a file says about a column, which is believed."""

from dataclasses import dataclass

from foldwise.trainers.data.columns import Label


@dataclass(frozen=True)
class DeclaredType:
    is_text: bool = False  # its cells of text were never numbers
    has_nulls: bool = False  # the format marks what is missing, so NA is a word like any other
    is_category: bool = False
    order: tuple[Label, ...] = ()  # of its categories
