"""Descriptors as words. A window of events is then compared once with each word, however large the map is."""

import numpy as np

from celloc.arrays import Array

WORDS = 2048
_ROUNDS = 2


def learn_vocabulary(descriptors: Array, rng: np.random.Generator) -> Array:
    """(words, C) centres of (N, C) descriptors, by k-means."""
    vocabulary = descriptors[rng.permutation(len(descriptors))[:WORDS]]
    for _ in range(_ROUNDS):
        words = nearest_words(descriptors, vocabulary)
        # Each word counts as one of its own members, so that none is left without any.
        sums = vocabulary.copy()
        np.add.at(sums, words, descriptors)
        vocabulary = (sums / (1 + np.bincount(words, minlength=len(sums)))[:, None]).astype(np.float32)
    return vocabulary


def nearest_words(descriptors: Array, vocabulary: Array) -> Array:
    nearness = descriptors @ vocabulary.T
    nearness -= np.square(vocabulary).sum(axis=1) / 2
    return nearness.argmax(axis=1)
