"""From raw features to network inputs, fitted for each member on its own training rows.

A row's inputs are its pixels, then each text's n-grams and embedding, then its other columns.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..config import AugmentConfig, EncodingConfig
from ..data.npz import Arrays, section
from ..data.ragged import Ragged
from ..data.types import Inputs, Rows, Targets
from .augment_image import distort
from .augment_text import SimilarWords, misspell
from .ngrams import Vocabulary
from .tabular import ColumnEncoder, fit_columns

MAX_FITTED_PIXELS, MAX_FITTED_VECTORS = 2_000_000, 10_000
# Of a sentence's centred embedding, on average.
VECTOR_LENGTH = 6.0
# At a time. Finding n-grams takes about 40 bytes for each.
MAX_CHARACTERS = 500_000


@dataclass
class Augmentation:
    strengths: AugmentConfig
    random: np.random.Generator

    def reword(self, inputs: Inputs, column: int, texts: Ragged) -> Ragged:
        if self.strengths.similar_words:
            if column not in self._similar:
                thesaurus = inputs.texts[column].thesaurus
                assert thesaurus, "planning asks for one"
                self._similar[column] = SimilarWords(thesaurus)
            texts = self._similar[column].swap(texts, self.strengths.similar_words, self.random)
        if self.strengths.misspell:
            texts = misspell(texts, self.strengths.misspell, self.random)
        return texts

    @cached_property
    def _similar(self) -> dict[int, SimilarWords]:
        return {}


class Block(ABC):
    """The inputs that come from one column of images or text."""

    width: int

    @abstractmethod
    def fill(
        self, x: Tensor, inputs: Inputs, rows: Rows, models: Rows, change: Augmentation | None
    ) -> None:
        """`x` is (members, rows, width)."""


class PixelBlock(Block):
    """Standardised by channel, in the order height, width, channel."""

    def __init__(self, state: Arrays, device: torch.device) -> None:
        self.shape: tuple[int, int, int] = tuple(state["shape"][0].tolist())
        self.width = int(np.prod(self.shape))
        self._fields = [
            torch.tensor(state[n], device=device) for n in ("low", "span", "mean", "std")
        ]

    @staticmethod
    def fit(images: np.ndarray, rows: Rows) -> Arrays:
        seen = images[_sample(rows, MAX_FITTED_PIXELS // images[0].size)].astype(np.float32)
        low, span = seen.min(), np.ptp(seen) or 1
        seen = ((seen - low) / span).reshape(-1, seen.shape[3])
        mean, std = seen.mean(axis=0, dtype=np.float64), seen.std(axis=0, dtype=np.float64)
        fields = {"low": low, "span": span, "mean": mean, "std": np.maximum(std, 0.01)}
        state = {name: np.float32(each).reshape(1, 1, 1, -1) for name, each in fields.items()}
        return state | {"shape": np.array(images.shape[1:])}

    def fill(
        self, x: Tensor, inputs: Inputs, rows: Rows, models: Rows, change: Augmentation | None
    ) -> None:
        assert inputs.images is not None
        low, span, mean, std = (field[models.tolist()] for field in self._fields)
        # (members, rows, height, width, channels)
        images = (torch.from_numpy(inputs.images[rows]).to(x.device) - low).div_(span)
        if change:
            images = distort(images.flatten(0, 1), change.strengths, change.random)
            images = images.unflatten(0, rows.shape)
        x.unflatten(2, self.shape).copy_(images.sub_(mean).div_(std))


class Ngrams(Block):
    def __init__(self, state: Arrays, column: int) -> None:
        self._vocabulary, self._column = Vocabulary(state), column
        self.width = self._vocabulary.width

    def fill(
        self, x: Tensor, inputs: Inputs, rows: Rows, models: Rows, change: Augmentation | None
    ) -> None:
        characters, half = inputs.texts[self._column].characters, rows.shape[1] // 2
        if half and (characters.edges[rows + 1] - characters.edges[rows]).sum() > MAX_CHARACTERS:
            for part in (slice(half), slice(half, None)):
                self.fill(x[:, part], inputs, rows[:, part], models, change)
            return
        texts = characters.take(rows.ravel())
        if change:
            texts = change.reword(inputs, self._column, texts)
        owners, places, values = (
            torch.from_numpy(each).to(x.device)
            for each in self._vocabulary.entries(texts, models, rows.shape[1])
        )
        x.zero_()[owners // rows.shape[1], owners % rows.shape[1], places] = values.to(x.dtype)


class Vectors(Block):
    def __init__(self, state: Arrays, column: int) -> None:
        self._state, self._column, self.width = state, column, state["mean"].shape[2]

    @staticmethod
    def fit(vectors: np.ndarray, rows: Rows) -> Arrays:
        seen = vectors[_sample(rows, MAX_FITTED_VECTORS)]
        length = np.sqrt(seen.var(axis=0).sum(keepdims=True)).clip(1e-6)
        return {"mean": seen.mean(axis=0, keepdims=True), "gain": VECTOR_LENGTH / length[None]}

    def fill(
        self, x: Tensor, inputs: Inputs, rows: Rows, models: Rows, change: Augmentation | None
    ) -> None:
        vectors, state = inputs.texts[self._column].vectors, self._state
        assert vectors is not None
        x.copy_(torch.from_numpy((vectors[rows] - state["mean"][models]) * state["gain"][models]))


class Encoder:
    """The first axis of each array in `state` is the member."""

    def __init__(self, state: Arrays, device: torch.device) -> None:
        self.state, self.device = state, device
        self._columns = ColumnEncoder(state, device)
        self._blocks: list[Block] = []
        self.image: tuple[int, int, int] | None = None
        if own := section(state, "pixels"):
            pixels = PixelBlock(own, device)
            self.image, self._blocks = pixels.shape, [pixels]
        column = 0
        while text := section(state, f"text{column}"):
            if text["keys"].size:
                self._blocks.append(Ngrams(text, column))
            if "mean" in text:
                self._blocks.append(Vectors(text, column))
            column += 1
        self.leading = sum(block.width for block in self._blocks)
        # For each member. Past that, its inputs are padding.
        self.widths: list[int] = (self.leading + state["width"]).tolist()
        self.width = max(1, *self.widths)

    def encode(
        self,
        inputs: Inputs,
        rows: Rows,
        models: Rows,
        dtype: torch.dtype = torch.float32,
        change: Augmentation | None = None,
    ) -> Tensor:
        """Encode `rows`, (members or 1, rows), as (members, rows, width)."""
        shape = (len(models), rows.shape[1], self.width)
        if not any(self.widths) or not rows.size:
            return torch.zeros(shape, dtype=dtype, device=self.device)
        x, start = torch.empty(shape, dtype=dtype, device=self.device), 0
        for block in self._blocks:
            block.fill(x[..., start : start + block.width], inputs, rows, models, change)
            start += block.width
        if start < self.width:
            self._columns.fill(x[..., start:], inputs, rows, models)
        return x


def fit_encoder(
    inputs: Inputs,
    targets: Targets,
    training_rows: Sequence[Rows],
    coding: EncodingConfig,
    device: torch.device,
) -> Encoder:
    state = fit_columns(inputs, targets, training_rows, coding)

    def add(block: str, fitted: list[Arrays]) -> None:
        state.update({f"{block}/{n}": np.stack([each[n] for each in fitted]) for n in fitted[0]})

    if inputs.images is not None:
        add("pixels", [PixelBlock.fit(inputs.images, rows) for rows in training_rows])
    for column, texts in enumerate(inputs.texts):
        most = coding.ngrams // len(inputs.texts)
        vocabulary = Vocabulary.fit(texts.characters, targets, training_rows, most)
        state.update({f"text{column}/{name}": each for name, each in vocabulary.items()})
        if texts.vectors is not None:
            add(f"text{column}", [Vectors.fit(texts.vectors, rows) for rows in training_rows])
    return Encoder(state, device)


def _sample(rows: Rows, most: int) -> Rows:
    return np.random.default_rng(0).permutation(rows)[: max(1, most)]
