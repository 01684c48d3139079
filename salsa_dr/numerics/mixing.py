"""Scrambling 64-bit words, for hashes and for random draws that are tied to rows."""

import numpy as np


def mixed(words: np.ndarray, rounds: int = 3) -> np.ndarray:
    """Scramble unsigned words in place, and return them."""
    for _ in range(rounds):  # fold the high bits down, and multiply by 2**64 over the golden ratio
        words ^= words >> np.uint64(32)
        words *= np.uint64(0x9E3779B97F4A7C15)
    return words
