"""Choices that depend on the machine."""

import torch

from ..config import Precision

# Multiplications in one member's step, below which casting costs more than bfloat16 saves.
MIN_BFLOAT16_WORK = 400_000
# Its rounding adds about 1e-5 to the squared error of a standardised target.
MIN_BFLOAT16_LOSS = 5e-4


def prepare_device(threads: int) -> torch.device:
    torch.set_num_threads(threads)
    # Decayed weights and Adam's moments sink into denormals, which are many times slower.
    torch.set_flush_denormal(True)
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def best_precision(device: torch.device) -> Precision:
    """Without instructions for it, bfloat16 is emulated and far slower than float32."""
    if device.type != "cpu":
        return "float32"
    capabilities = torch.cpu.get_capabilities()
    return "mixed" if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else "float32"


def compute_type(precision: Precision, work_a_step: int) -> torch.dtype:
    if precision == "bfloat16" or (precision == "mixed" and work_a_step >= MIN_BFLOAT16_WORK):
        return torch.bfloat16
    return torch.float32
