"""Choices that depend on the machine."""

import torch

from ..config import Precision

# In one model's step. With fewer, casting costs more than bfloat16 saves.
MIN_BFLOAT16_MULTIPLICATIONS = 400_000
# bfloat16's rounding adds about 1e-5 to the squared error of a standardised target.
MIN_BFLOAT16_LOSS = 5e-4


def prepare_device(threads: int) -> torch.device:
    torch.set_num_threads(threads)
    # Decayed weights and Adam's moments shrink to denormal floats, which are many times slower.
    torch.set_flush_denormal(True)
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def best_precision(device: torch.device) -> Precision:
    """Use bfloat16 only on a CPU with instructions for it: emulating it is far slower."""
    if device.type != "cpu":
        return "float32"
    capabilities = torch.cpu.get_capabilities()
    return "mixed" if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else "float32"


def compute_dtype(precision: Precision, multiplications_per_step: int) -> torch.dtype:
    pays_off = precision == "mixed" and multiplications_per_step >= MIN_BFLOAT16_MULTIPLICATIONS
    return torch.bfloat16 if precision == "bfloat16" or pays_off else torch.float32
