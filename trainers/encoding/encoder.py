"""From raw features to network inputs, fitted for each fold on its own training rows.

A row's inputs are its image's pixels and embedding, then each text's n-grams and embedding, then
its other columns. Each of those blocks has a `width`, and can `fill` its slice `x`, which has the
shape (models, rows, width).
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..config import AugmentConfig, EncodingConfig
from ..data.npz import Arrays, section, stack_arrays
from ..data.ragged import Ragged
from ..data.types import Inputs, Rows, Targets
from .augment_image import augment_images
from .augment_text import SimilarWords, misspell
from .ngrams import Vocabulary
from .tabular import ColumnEncoder, fit_columns

MAX_FITTED_PIXELS, MAX_FITTED_EMBEDDINGS = 2_000_000, 10_000
EMBEDDING_NORM = 6.0  # on average, once centred
# Encoded at a time. Finding n-grams takes about 40 bytes for each.
MAX_CHARACTERS = 500_000


class Augmentation:
    def __init__(self, config: AugmentConfig, rng: np.random.Generator) -> None:
        self.config, self.rng = config, rng
        self._similar: dict[int, SimilarWords] = {}  # by text column

    def augment_texts(self, inputs: Inputs, column: int, texts: Ragged) -> Ragged:
        if self.config.similar_words:
            if column not in self._similar:
                thesaurus = inputs.texts[column].thesaurus
                assert thesaurus, "planning asks for one"
                self._similar[column] = SimilarWords(thesaurus)
            texts = self._similar[column].swap(texts, self.config.similar_words, self.rng)
        return misspell(texts, self.config.misspell, self.rng) if self.config.misspell else texts


class PixelBlock:
    """Images, standardised by channel, in the order height, width, channel."""

    def __init__(self, state: Arrays, device: torch.device) -> None:
        self.shape: tuple[int, int, int] = tuple(state["shape"][0].tolist())
        self.width = int(np.prod(self.shape))
        names = ("low", "span", "mean", "std")
        self._fields = [torch.tensor(state[name], device=device) for name in names]

    @staticmethod
    def fit(images: np.ndarray, rows: Rows) -> Arrays:
        sample = images[_sample(rows, MAX_FITTED_PIXELS // images[0].size)].astype(np.float32)
        low, span = sample.min(), np.ptp(sample) or 1
        sample = ((sample - low) / span).reshape(-1, sample.shape[3])
        mean, std = sample.mean(axis=0, dtype=np.float64), sample.std(axis=0, dtype=np.float64)
        fields = {"low": low, "span": span, "mean": mean, "std": np.maximum(std, 0.01)}
        state = {name: np.float32(each).reshape(1, 1, 1, -1) for name, each in fields.items()}
        return state | {"shape": np.array(images.shape[1:])}

    def fill(
        self, x: Tensor, inputs: Inputs, rows: Rows, folds: Rows, augment: Augmentation | None
    ) -> None:
        assert inputs.images is not None
        low, span, mean, std = (field[folds.tolist()] for field in self._fields)
        # (models, rows, height, width, channels)
        images = (torch.from_numpy(inputs.images[rows]).to(x.device) - low).div_(span)
        if augment:
            images = augment_images(images.flatten(0, 1), augment.config, augment.rng)
            images = images.unflatten(0, rows.shape)
        x.unflatten(2, self.shape).copy_(images.sub_(mean).div_(std))


class NgramBlock:
    """A text column as a weighted bag of word and character n-grams."""

    def __init__(self, state: Arrays, column: int) -> None:
        self._vocabulary, self._column = Vocabulary(state), column
        self.width = self._vocabulary.width

    def fill(
        self, x: Tensor, inputs: Inputs, rows: Rows, folds: Rows, augment: Augmentation | None
    ) -> None:
        characters, half = inputs.texts[self._column].characters, rows.shape[1] // 2
        if half and (characters.edges[rows + 1] - characters.edges[rows]).sum() > MAX_CHARACTERS:
            for part in (slice(half), slice(half, None)):
                self.fill(x[:, part], inputs, rows[:, part], folds, augment)
            return
        texts = characters.take(rows.ravel())
        if augment:
            texts = augment.augment_texts(inputs, self._column, texts)
        entries = self._vocabulary.entries(texts, folds, rows.shape[1])
        row, column, values = (torch.from_numpy(each).to(x.device) for each in entries)
        x.zero_()[row // rows.shape[1], row % rows.shape[1], column] = values.to(x.dtype)


class EmbeddingBlock:
    """A pretrained model's embeddings, centred and scaled."""

    def __init__(self, state: Arrays, column: int | None) -> None:
        """`column` is a text's position among the texts, or None for the images."""
        self._state, self._column, self.width = state, column, state["mean"].shape[2]

    @staticmethod
    def fit(vectors: np.ndarray, rows: Rows) -> Arrays:
        sample = vectors[_sample(rows, MAX_FITTED_EMBEDDINGS)]
        norm = np.sqrt(sample.var(axis=0).sum(keepdims=True)).clip(1e-6)
        return {"mean": sample.mean(axis=0, keepdims=True), "gain": EMBEDDING_NORM / norm[None]}

    def fill(
        self, x: Tensor, inputs: Inputs, rows: Rows, folds: Rows, augment: Augmentation | None
    ) -> None:
        column, state = self._column, self._state
        vectors = inputs.image_vectors if column is None else inputs.texts[column].vectors
        assert vectors is not None
        x.copy_(torch.from_numpy((vectors[rows] - state["mean"][folds]) * state["gain"][folds]))


class Encoder:
    """The first axis of each array in `state` is the fold."""

    def __init__(self, state: Arrays, device: torch.device) -> None:
        self.state, self.device = state, device
        self._columns = ColumnEncoder(state, device)
        self._blocks: list[PixelBlock | NgramBlock | EmbeddingBlock] = []
        self.image: tuple[int, int, int] | None = None
        if fitted := section(state, "pixels"):
            pixels = PixelBlock(fitted, device)
            self.image, self._blocks = pixels.shape, [pixels]
        if fitted := section(state, "image"):
            self._blocks.append(EmbeddingBlock(fitted, None))
        column = 0
        while text := section(state, f"text{column}"):
            if text["keys"].size:
                self._blocks.append(NgramBlock(text, column))
            if "mean" in text:
                self._blocks.append(EmbeddingBlock(text, column))
            column += 1
        self.block_width = sum(block.width for block in self._blocks)
        # By fold. A fold's inputs beyond its own width are zero padding.
        self.widths: list[int] = (self.block_width + state["width"]).tolist()
        self.width = max(1, *self.widths)

    def encode(
        self,
        inputs: Inputs,
        rows: Rows,
        folds: Rows,
        dtype: torch.dtype = torch.float32,
        augment: Augmentation | None = None,
    ) -> Tensor:
        """Encode `rows`, (models or 1, rows), as (models, rows, width) for these folds."""
        shape = (len(folds), rows.shape[1], self.width)
        if not any(self.widths) or not rows.size:
            return torch.zeros(shape, dtype=dtype, device=self.device)
        x, start = torch.empty(shape, dtype=dtype, device=self.device), 0
        for block in self._blocks:
            block.fill(x[..., start : start + block.width], inputs, rows, folds, augment)
            start += block.width
        if start < self.width:
            self._columns.fill(x[..., start:], inputs, rows, folds)
        return x


def fit_encoder(
    inputs: Inputs,
    targets: Targets,
    train_rows: Sequence[Rows],
    encoding: EncodingConfig,
    device: torch.device,
) -> Encoder:
    state = fit_columns(inputs, targets, train_rows, encoding)

    def add(block: str, fitted: Arrays) -> None:
        state.update({f"{block}/{name}": array for name, array in fitted.items()})

    # Given an embedding, a CNN reads the pixels, a custom model both, and the others the embedding.
    vectors = None if encoding.model == "cnn" else inputs.image_vectors
    if inputs.images is not None and (vectors is None or encoding.model not in ("mlp", "linear")):
        add("pixels", stack_arrays([PixelBlock.fit(inputs.images, rows) for rows in train_rows]))
    if vectors is not None:
        add("image", stack_arrays([EmbeddingBlock.fit(vectors, rows) for rows in train_rows]))
    for column, texts in enumerate(inputs.texts):
        limit = encoding.ngrams // len(inputs.texts)
        add(f"text{column}", Vocabulary.fit(texts.characters, targets, train_rows, limit))
        if texts.vectors is not None:
            by_fold = [EmbeddingBlock.fit(texts.vectors, rows) for rows in train_rows]
            add(f"text{column}", stack_arrays(by_fold))
    return Encoder(state, device)


def _sample(rows: Rows, limit: int) -> Rows:
    """Unlike `sample_rows`, this shuffles all the rows. Changing it would change scores."""
    return np.random.default_rng(0).permutation(rows)[: max(1, limit)]
