"""Users' names for hyperparameters, values and tags, as MLflow keys."""

import hashlib
import re

# MLflow takes relative paths of letters, digits, spaces and _-. as keys. Windows drops a final
# space or dot, and a server that stores each key as a file allows 255 bytes.
_PART = r"[\w-]([\w. -]*[\w-])?"
_VALID = re.compile(f"{_PART}(/{_PART})*")
_RESERVED = ("mlflow.", "foldwise.", "curve/")
MAX_KEY_BYTES, MAX_KEPT_CHARACTERS = 200, 40


def key_for(name: str) -> str:
    """The name itself if MLflow takes it. If not, its letters and a digest that tells it apart."""
    encoded = name.encode(errors="surrogatepass")
    if _VALID.fullmatch(name) and len(encoded) <= MAX_KEY_BYTES and not name.startswith(_RESERVED):
        return name
    letters = re.sub(r"[^\w-]+", "_", name)[:MAX_KEPT_CHARACTERS]
    return f"{letters}-{hashlib.sha256(encoded).hexdigest()[:8]}"
