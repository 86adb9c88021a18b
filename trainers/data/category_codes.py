"""Finding a cell's category in a vocabulary, however JSON, CSV or pandas has spelt it."""

import math
from collections.abc import Sequence
from typing import Any

from .cell_parsing import PADDING, TRUTH_OF_WORD, category_key, text_of
from .columns import MAX_EXACT_INTEGER, Label
from .messages import quoted
from .types import DataError

UNSEEN = -1
# Among more categories than this, T, N and 1 are letters and digits rather than yes or no.
MAX_YES_NO_CATEGORIES = 4
_SAME_TRUTH = {"true": "1", "false": "0", "1": "true", "0": "false"}


class CategoryCodes:
    """The exact spelling comes first, then any other spelling of the same word or number."""

    def __init__(self, name: str, vocabulary: Sequence[Label]) -> None:
        self._name = name
        self._by_spelling = {_spelling(word): code for code, word in enumerate(vocabulary)}
        folded = [category_key(word) for word in vocabulary]
        cased = [category_key(word, keep_case=True) for word in vocabulary]
        self._keep_case = len(set(folded)) < len(set(cased))
        keys = cased if self._keep_case else folded
        # Of 1 and 01, the plain one stands for further spellings such as 1.0.
        self._by_key = {key: self._by_spelling.get(key, at) for at, key in enumerate(keys) if key}
        self._by_truth = _codes_of_truths(folded)
        self._holds_floats = any(isinstance(word, float) for word in vocabulary)
        self._by_float: dict[float, list[int]] = {}
        for code, word in enumerate(vocabulary):
            if not math.isnan(number := _as_float(word)):
                self._by_float.setdefault(number, []).append(code)

    @property
    def differ_only_as_text(self) -> bool:
        """Whether two categories are one number to a reader that takes them for floats."""
        return any(len(codes) > 1 for codes in self._by_float.values())

    def code_of(self, cell: Any) -> int:
        if isinstance(cell, float) and abs(cell) >= MAX_EXACT_INTEGER:
            return self._code_of_rounded(cell)
        if (spelling := _spelling(cell)) and spelling in self._by_spelling:
            return self._by_spelling[spelling]
        key = category_key(cell, keep_case=self._keep_case)
        if key is None:
            return UNSEEN
        for each in (key, _SAME_TRUTH.get(key)):
            if each in self._by_key:
                return self._by_key[each]
        if (truth := TRUTH_OF_WORD.get(key.casefold())) in self._by_truth:
            return self._by_truth[truth]
        if isinstance(cell, float) or self._holds_floats:  # 250.10 has lost its last digit
            return self._by_float.get(_as_float(cell), [UNSEEN])[0]
        return UNSEEN

    def _code_of_rounded(self, number: float) -> int:
        """pandas turns long integers into floats when a blank lies among them."""
        # Its CSV reader may also miss the nearest float by one step.
        near = (number + steps * math.ulp(number) for steps in (-2, -1, 0, 1, 2))
        codes = [code for each in near for code in self._by_float.get(each, ())]
        if len(codes) > 1 and not self._holds_floats:
            raise DataError(
                f"Column {self._name!r} has {quoted(number)}, a code that lost its last digits "
                "when it became a float. Send the codes as text."
            )
        return self._by_float.get(number, codes or [UNSEEN])[0]


def _spelling(cell: Any) -> str | None:
    """Text is never blank here: a vocabulary may hold NA."""
    return cell.strip(PADDING) if isinstance(cell, str) else text_of(cell)


def _as_float(cell: Any) -> float:
    try:
        return float(cell)
    except (ValueError, TypeError, OverflowError):
        return math.nan


def _codes_of_truths(keys: Sequence[str | None]) -> dict[bool | None, int]:
    """The codes of yes and no, if that is what the categories are."""
    truths = [TRUTH_OF_WORD.get(key or "") for key in keys]
    has_both = truths.count(True) == truths.count(False) == 1 and len(keys) <= MAX_YES_NO_CATEGORIES
    if not (has_both or len(keys) == 1):
        return {}
    return {truth: code for code, truth in enumerate(truths) if truth is not None}
