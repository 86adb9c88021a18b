"""A trainer's `state_dict` as bytes that `torch.load(weights_only=True)` reads."""

import io
import logging
import zipfile

import torch

from ..models.stateful import StateDict

# Raise this when the saved state changes, or what the weights mean, as with a new input encoding.
FORMAT = 1

logger = logging.getLogger(__name__)


def save_checkpoint(state: StateDict, fingerprint: str) -> bytes:
    buffer = io.BytesIO()
    torch.save({"format": FORMAT, "fingerprint": fingerprint, "state": state}, buffer)
    return buffer.getvalue()


def load_checkpoint(checkpoint: bytes, fingerprint: str, device: torch.device) -> StateDict | None:
    """Return the saved state, or log why it cannot be used and return None."""
    try:
        # torch writes a zip file with checksums, but does not verify them.
        if damaged := zipfile.ZipFile(io.BytesIO(checkpoint)).testzip():
            raise ValueError(f"{damaged} is damaged")
        saved = torch.load(io.BytesIO(checkpoint), device, weights_only=True)
        if saved["format"] != FORMAT:
            raise ValueError(f"its format is {saved['format']}, not {FORMAT}")
        if saved["fingerprint"] != fingerprint:
            raise ValueError("it was saved for other data or hyperparameters")
        return saved["state"]
    except Exception as error:  # a damaged file can raise almost anything
        logger.warning("Discarded a checkpoint, so training starts again: %s", error)
        return None
