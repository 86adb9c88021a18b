"""What a column's name hints at. Hints only tip cases that the cells leave open."""

import re

_IDENTIFIERS = {"id", "uuid", "guid", "key", "#", "no", "nr", "number"}
_ROW_NUMBERS = re.compile(r"index|idx|row|rownames?|column_1|unnamed: ?\d+|__index_level_\d+__")
_ENTITIES = {"subject", "patient", "participant", "user", "customer", "client", "person"}
_ENTITIES |= {"student", "speaker", "household", "account", "device", "session", "animal"}
_CLASSES = {"class", "label", "digit", "type", "category", "species", "cluster", "code", "id"}
_AMOUNTS = {"count", "counts", "num", "number", "n", "total", "quantity", "amount", "price"}
_AMOUNTS |= {"rating", "score", "quality", "stars", "age", "years", "days", "visits"}


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def names_identifier(name: str) -> bool:
    words = words_of(name)
    return bool(words) and (words[-1] in _IDENTIFIERS or words[0] == "id")


def names_row_number(name: str) -> bool:
    return bool(_ROW_NUMBERS.fullmatch(name.lower()))


def names_entity(name: str) -> bool:
    """`patient` and `patient_id` do; `patient_age` does not."""
    words = words_of(name)
    rest = set(words) - _IDENTIFIERS - {"name", "code"}
    return bool(rest and rest <= _ENTITIES) or words[-1:] in (["id"], ["uuid"])


def names_date(name: str) -> bool:
    words = words_of(name)
    return "date" in words and "to" not in words  # not `sales to date`


def names_class(name: str) -> bool:
    return bool(_CLASSES.intersection(words_of(name)))


def names_amount(name: str) -> bool:
    return bool(_AMOUNTS.intersection(words_of(name)))
