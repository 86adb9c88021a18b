"""What a column's name hints at. Names only decide the cases that the values leave open."""

import re

_IDENTIFIERS = {"id", "uuid", "guid", "key", "#", "no", "nr", "number"}
_ROW_NUMBERS = re.compile(r"index|idx|row|rownames?|column_1|unnamed: ?\d+|__index_level_\d+__")
_ENTITIES = {"subject", "patient", "participant", "user", "customer", "client", "person"}
_ENTITIES |= {"student", "speaker", "household", "account", "device", "session", "animal"}
_ENTITIES |= {"employee", "driver", "player", "author", "respondent", "volunteer", "donor"}
TIMES = {"date", "time", "timestamp", "datetime", "year", "month", "week", "day", "period"}
# A date with such a name gives the age of something, and not the time of a record.
ORIGINS = {"birth", "birthdate", "birthday", "dob", "born", "built", "founded", "manufactured"}
# New rows share the values of such a column, so `category_id` is not an entity.
KINDS = {"category", "type", "class", "status", "level"}
CLASSES = {"class", "label", "digit", "type", "category", "species", "cluster", "code", "id"}
AMOUNTS = {"count", "counts", "num", "number", "n", "total", "quantity", "amount", "price"}
AMOUNTS |= {"rating", "score", "quality", "stars", "age", "years", "days", "visits"}
# Places, products and the like, which are often numbered and stay the same from week to week.
THINGS = {"store", "shop", "outlet", "branch", "dept", "department", "warehouse", "site"}
THINGS |= {"region", "zone", "district", "county", "state", "country", "city", "location"}
THINGS |= {"zip", "zipcode", "postcode", "postal", "product", "item", "sku", "brand"}
THINGS |= {"vendor", "supplier", "station", "plant", "machine", "team", "school", "route"}
THINGS |= {"hospital", "clinic", "cluster", "segment", "channel", "company", "firm"}


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def mentions(name: str, words: set[str]) -> bool:
    return not words.isdisjoint(words_of(name))


def names_identifier(name: str) -> bool:
    words = words_of(name)
    return bool(words) and (words[-1] in _IDENTIFIERS or words[0] == "id")


def names_row_number(name: str) -> bool:
    return bool(_ROW_NUMBERS.fullmatch(name.lower()))


def entity_noun(name: str) -> str | None:
    """`patient`, for `patient` and `patient_id`, but nothing for `patient_age`."""
    rest = [word for word in words_of(name) if word not in {*_IDENTIFIERS, "name", "code"}]
    return rest[-1] if rest and set(rest) <= _ENTITIES else None


def names_entity(name: str) -> bool:
    return bool(entity_noun(name)) or words_of(name)[-1:] in (["id"], ["uuid"])


def names_date(name: str) -> bool:
    words = words_of(name)
    return "date" in words and "to" not in words  # not `sales to date`


def names_code(name: str) -> bool:
    """`Store`, `store no` and `payment_type` do; `store_size` and `sales_per_store` do not."""
    words = words_of(name)
    if words[-1:] in (["id"], ["code"], ["type"], ["category"]):
        return "of" not in words  # as in `lines of code`
    rest = set(words) - _IDENTIFIERS
    return bool(rest) and rest <= _ENTITIES | THINGS
