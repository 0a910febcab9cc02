"""Slow, readable twins of the compiled routines. They share no code with the package."""

import re

import numpy as np
from scipy.stats import rankdata

MASK = 2**64 - 1


def gram(kernel, bandwidth, x, y):
    gaps = (np.asarray(x, float)[:, None] - np.asarray(y, float)[None]) / bandwidth
    r = np.sqrt((gaps**2).sum(axis=2))
    if kernel == "gaussian":
        return np.exp(-(r**2) / 2)
    if kernel == "laplacian":
        return np.exp(-np.abs(gaps).sum(axis=2))
    if kernel == "matern32":
        return (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)
    return (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r)


def rough_gaussian(bandwidth, x, y):
    v = np.minimum((((x[:, None] - y[None]) / bandwidth) ** 2).sum(axis=2) / 32, 0.5 / 0.472)
    return (1 - v + 0.472 * v**2) ** 16


def unbiased_mmd2(kernel, bandwidth, x, y):
    def within(rows):
        return gram(kernel, bandwidth, rows, rows)[~np.eye(len(rows), dtype=bool)].mean()

    return within(x) + within(y) - 2 * gram(kernel, bandwidth, x, y).mean()


def linear_term(kernel, bandwidth, x, y):
    k = gram(kernel, bandwidth, np.vstack([x, y]), np.vstack([x, y]))
    return k[0, 1] + k[2, 3] - k[0, 3] - k[1, 2]


def rank_moments(a, b):
    """The cross-covariance of cos(kπu), k = 1, 2, 3, for the mid-ranks u of two columns."""
    f, g = (np.cos(np.pi * np.outer((rankdata(v) - 0.5) / len(v), [1, 2, 3])) for v in (a, b))
    return ((f - f.mean(axis=0)).T @ (g - g.mean(axis=0)) / len(a)).ravel()


def split_mix(bits):
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
    return bits ^ bits >> 31


def text_hash(text):
    bits = 0xCBF29CE484222325
    for byte in text.encode():
        bits = (bits ^ byte) * 0x100000001B3 & MASK
    return split_mix(bits)


def ngram_features(text, length):
    tokens = [text_hash(token) for token in re.findall(r"[0-9A-Za-z\x80-\u2fff]+|[^\x00- ]", text)]
    pairs = [split_mix((a * 0x9E3779B97F4A7C15 + b) & MASK) for a, b in zip(tokens, tokens[1:], strict=False)]  # noqa: RUF007
    features = np.zeros(length)
    for bits in tokens + pairs:
        features[(bits >> 32) % length] += 1 if bits & 1 else -1
    return features / np.linalg.norm(features) if features.any() else np.eye(length)[0]
