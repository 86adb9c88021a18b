"""Image embeddings from a pretrained model. They need the `embeddings` extra."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..images import BadImage, ImageFormat
from ..types import DataError

if TYPE_CHECKING:
    from PIL.Image import Image

# All that is ever downloaded or read of a model. None of it is code or a pickle.
MODEL_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")


class ImageEmbedder:
    """The vision model whose `MODEL_FILES` are in `folder`."""

    def __init__(self, folder: Path) -> None:
        try:
            from transformers import AutoImageProcessor, AutoModel
        except ImportError:
            raise DataError(
                "This model embeds images with a pretrained model, which needs transformers. "
                "Install that, or Foldwise with its `embeddings` extra."
            ) from None
        local: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        # Pillow even where torchvision is installed, since the two resize differently.
        self._processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **local)
        network, loaded = AutoModel.from_pretrained(
            folder, use_safetensors=True, dtype="float32", output_loading_info=True, **local
        )
        # Weights that the file lacks are random, and differ in every process. A classifier's
        # checkpoint often lacks the pooler, which its class token then replaces.
        missing = sorted(loaded["missing_keys"])
        if others := [name for name in missing if not name.startswith("pooler.")]:
            raise DataError(f"The pretrained model's file lacks the weights {others[0]}.")
        self._has_pooler = not missing
        self._network = getattr(network, "vision_model", network).eval()  # as in CLIP

    def embed(
        self, cells: Sequence[Any], frame: ImageFormat, first_row: int = 0
    ) -> NDArray[np.float32]:
        """(cells, width), each of length 1."""
        vectors = []
        # One at a time is as fast on a CPU, and no vector then depends on the rest of a batch.
        for row, cell in enumerate(cells, first_row):
            try:
                image = frame.read_full_size(cell)
            except ValueError as error:
                raise BadImage(row, str(error)) from None
            vectors.append(self._vector(image))
        return np.stack(vectors) if vectors else np.empty((0, 0), np.float32)

    def _vector(self, image: "Image") -> NDArray[np.float32]:
        import torch

        # Channels first, and said so, or an image three pixels high would be ambiguous.
        pixels = np.asarray(image).transpose(2, 0, 1)
        batch = self._processor([pixels], input_data_format="channels_first", return_tensors="pt")
        with torch.inference_mode():
            output = self._network(**batch)
            pooled = output.get("pooler_output") if self._has_pooler else None
            if pooled is None:
                states = output.last_hidden_state
                pooled = states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))
            return torch.nn.functional.normalize(pooled.flatten(), dim=0).numpy()
