"""What a model needs from a table, and how raw rows become its inputs.

Nothing statistical is fitted here: scaling, imputation and one-hot coding belong to each fold.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .category_codes import UNSEEN, CategoryCodes
from .cell_parsing import SECONDS_PER_DAY
from .column_names import match_names
from .columns import Cells, Column, Label, Values, as_strings, map_cells
from .images import ImageFormat, Pixels
from .messages import listed, suggestion
from .pretrained.image_embeddings import ImageEmbedder
from .pretrained.sentence_embeddings import embed
from .text import Texts
from .types import DataError, Inputs, TaskType, count_outputs
from .words import read_characters

IMAGE_NAMES = ("x", "image")
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Feature:
    """One column as the model sees it. With a vocabulary it is a category, whatever it holds."""

    column: Column
    vocabulary: tuple[Label, ...] | None = None  # numbers, for a column of numbers or dates
    ordered: bool = False
    offset: float = 0.0  # subtracted first, as float32 cannot tell 1700000001 from 1700000002
    cycles: tuple[float, ...] = ()  # periods in days; a date gives a sine and a cosine for each
    embedding: str | None = None  # the pretrained model that embeds its texts or images
    revision: str | None = None  # of that model
    scale: float = 1.0  # divides next, to bring 1e40 or 1e-60 within the range of float32

    @property
    def gives_numbers(self) -> bool:
        return self.vocabulary is None and self.column.kind in ("number", "date")

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.cycles)

    def numbers(self, values: Values) -> list[Values]:
        if self.column.kind != "date":
            with np.errstate(over="ignore"):
                return [((values - self.offset) / self.scale).clip(-_FLOAT32_MAX, _FLOAT32_MAX)]
        angles = [values * (2 * np.pi / (days * SECONDS_PER_DAY)) for days in self.cycles]
        waves = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
        return [(values - self.offset) / SECONDS_PER_DAY, *waves]

    def texts(self, cells: Cells, embeds: bool) -> Texts:
        strings = as_strings(cells)
        model = self.embedding if embeds else None
        vectors = embed(strings.to_list(), model, self.revision) if model else None
        return Texts(read_characters(strings), vectors)

    def images(self, cells: Cells, first_row: int) -> Pixels:
        assert self.column.frame
        return self.column.frame.read(list(cells), first_row)

    def image_vectors(
        self, cells: Cells, first_row: int, embedder: ImageEmbedder | None
    ) -> NDArray[np.float32]:
        assert self.column.frame
        assert embedder, "only a predictor's schema embeds images"
        return embedder.embed(list(cells), self.column.frame, first_row)

    def codes(self, cells: Cells) -> NDArray[np.int32]:
        if self.column.kind in ("number", "date"):
            values, _ = self.column.read(cells)  # a word here is only an unseen category
            return map_cells(lambda x: self._codes_of_numbers.get(x, UNSEEN), values, np.int32)
        return map_cells(self.categories.code_of, cells, np.int32)

    @cached_property
    def categories(self) -> CategoryCodes:
        return CategoryCodes(self.column.name, self.vocabulary or ())

    @cached_property
    def _codes_of_numbers(self) -> dict[Label, int]:
        return {number: code for code, number in enumerate(self.vocabulary or ())}


@dataclass(frozen=True)
class Schema:
    task: TaskType
    targets: tuple[str, ...]
    labels: tuple[Label, ...]  # by class position; for a binary task the positive class is last
    features: tuple[Feature, ...]
    table_width: int = 0  # columns in the training file, to place those of a file with no header
    # Loaded from a delivered model's folder, if its images have an embedding. It is not saved.
    image_embedder: ImageEmbedder | None = field(default=None, compare=False)

    @property
    def number_names(self) -> tuple[str, ...]:
        numbers = (each for each in self.features if each.gives_numbers)
        return tuple(each.column.name for each in numbers for _ in range(each.width))

    @property
    def category_names(self) -> tuple[str, ...]:
        return tuple(each.column.name for each in self.features if each.vocabulary is not None)

    @property
    def outputs(self) -> int:
        return count_outputs(self.task, len(self.labels), len(self.targets))

    @property
    def label_names(self) -> list[str]:
        """The labels as text: in a CSV file, and in the names of probabilities."""
        return [str(each).lower() if isinstance(each, bool) else str(each) for each in self.labels]

    @property
    def text_features(self) -> tuple[Feature, ...]:
        return tuple(each for each in self.features if each.column.kind == "text")

    @property
    def image_feature(self) -> Feature | None:
        return next((each for each in self.features if each.column.frame), None)

    @property
    def image_name(self) -> str | None:
        return self.image_feature.column.name if self.image_feature else None

    @property
    def embedded_image(self) -> Feature | None:
        """The column of images, if a pretrained model embeds it."""
        return self.image_feature if self.image_feature and self.image_feature.embedding else None

    def to_json(self) -> dict[str, Any]:
        fields = asdict(replace(self, image_embedder=None))
        del fields["image_embedder"]
        return fields

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Schema":
        fields = _with_tuples(dict(saved))
        return cls(**fields | {"features": tuple(map(_feature, fields["features"]))})

    def inputs_from_rows(self, rows: Sequence[Mapping[str, Any]], first_row: int = 0) -> Inputs:
        """Each row is matched to the columns by its own keys, whatever the other rows have."""
        spellings: dict[tuple[str, ...], list[str]] = {}
        cells = []
        for number, row in enumerate(rows, start=first_row + 1):
            if (keys := tuple(row)) not in spellings:
                spellings[keys] = list(self.find_columns(keys, f"Row {number}").values())
            cells.append([row[key] for key in spellings[keys]])
        columns = zip(*cells, strict=True) if rows else [()] * len(self.features)
        return self.encode(columns, len(rows), first_row)

    def inputs_from_columns(self, columns: Mapping[str, Cells], first_row: int = 0) -> Inputs:
        """`first_row` counts the rows before these, so that errors name the right row."""
        found = [columns[name] for name in self.find_columns(columns).values()]
        return self.encode(found, len(found[0]), first_row)

    def encode(
        self, columns: Iterable[Cells], rows: int, first_row: int = 0, embeds: bool = True
    ) -> Inputs:
        """`columns` are in the features' order, and only one need be in memory at a time.

        Without `embeds`, texts and images lack their embeddings.
        """
        ordered = tuple(each.ordered for each in self.features if each.vocabulary is not None)
        inputs = Inputs(
            np.empty((rows, len(self.number_names)), np.float32),
            np.empty((rows, len(ordered)), np.int32),
            ordered,
        )
        numbers, categories = iter(inputs.numbers.T), iter(inputs.categories.T)
        for feature, cells in zip(self.features, columns, strict=True):
            if feature.vocabulary is not None:
                next(categories)[:] = feature.codes(cells)
            elif feature.column.kind == "text":
                inputs = replace(inputs, texts=(*inputs.texts, feature.texts(cells, embeds)))
            elif feature.column.kind == "image":
                inputs = replace(inputs, images=feature.images(cells, first_row))
                if feature.embedding and embeds:
                    vectors = feature.image_vectors(cells, first_row, self.image_embedder)
                    inputs = replace(inputs, image_vectors=vectors)
            else:
                for values in feature.numbers(feature.column.values(cells, first_row)):
                    next(numbers)[:] = values
        return inputs

    def find_columns(self, present: Collection[str], where: str = "The input") -> dict[str, str]:
        """Each feature's name as `present` spells it, in the features' order."""
        wanted = [each.column.name for each in self.features]
        found = match_names(wanted, present)
        if self.image_name and self.image_name not in found:
            # An archive of arrays and one of files name their images differently.
            for name in match_names(IMAGE_NAMES, set(present) - set(found.values())).values():
                found[self.image_name] = name
        if absent := [name for name in wanted if name not in found]:
            spare = sorted(set(present) - {*found.values(), *self.targets}, key=str)
            hint = suggestion(absent[0], spare or sorted(present, key=str))
            raise DataError(
                f"{where} lacks the column{'s' * (len(absent) > 1)} {listed(absent)}, which "
                f"the model needs. {hint} Add what is missing; cells may be blank."
            )
        return {name: found[name] for name in wanted}


def _feature(saved: dict[str, Any]) -> Feature:
    frame = saved["column"].get("frame")
    column = Column(**saved["column"] | {"frame": frame and ImageFormat(**frame)})
    return replace(Feature(**saved), column=column)


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list | tuple) else value
