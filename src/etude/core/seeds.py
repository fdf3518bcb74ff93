"""Independent random streams from one seed."""

import zlib

import numpy as np


def _sequence(seed: int, purpose: str) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()),))


def generator(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(_sequence(seed, purpose))


def episode_seeds(seed: int, purpose: str, count: int) -> list[int]:
    """Seeds for `reset`, below 2^31 as some simulators need. A longer list extends a shorter."""
    return [int(word) >> 1 for word in _sequence(seed, purpose).generate_state(count)]
