"""What `rocrand_generate` must return, computed from the generators' definitions."""

from functools import cache, reduce
from operator import xor

WORD = 0xFFFFFFFF

# Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
PHILOX_ROUNDS = 10
PHILOX_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
PHILOX_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)

# Marsaglia, "Xorshift RNGs" (2003).
XORWOW_STATE = (123456789, 362436069, 521288629, 88675123, 5783321)
XORWOW_COUNTER, XORWOW_COUNTER_STEP = 6615241, 362437
# How rocRAND mixes in a seed, and how far apart it starts its threads.
XORWOW_NEUTRAL_SEED = 0xA03697CB_2C7F967F
XORWOW_SEED_MULTIPLIERS = (1228688033, 2073658381)
XORWOW_LOG2_THREAD_DISTANCE = 67


def philox_block(counter, key):
    a, b, c, d = counter
    for _ in range(PHILOX_ROUNDS):
        first, second = PHILOX_MULTIPLIERS[0] * a, PHILOX_MULTIPLIERS[1] * c
        a, b, c, d = second >> 32 ^ b ^ key[0], second & WORD, first >> 32 ^ d ^ key[1], first & WORD
        key = [half + step & WORD for half, step in zip(key, PHILOX_KEY_STEPS, strict=True)]
    return [a, b, c, d]


def philox(seed, count):
    blocks = (philox_block(_split(counter, 4), _split(seed, 2)) for counter in range(count // 4 + 1))
    return [word for block in blocks for word in block][:count]


def xorwow(seed, count, offset=0):
    """The first number of each of `count` threads, after each has skipped `offset`."""
    halves = _split(seed ^ XORWOW_NEUTRAL_SEED, 2)
    low, high = (half * factor & WORD for half, factor in zip(halves, XORWOW_SEED_MULTIPLIERS, strict=True))
    x, y, z, w, v = XORWOW_STATE
    state = _join([x + low & WORD, y ^ low, z + high & WORD, w ^ high, v + low & WORD])
    for _ in range(offset + 1):
        state = _xorshift(state)
    counter = XORWOW_COUNTER + low + high + (offset + 1) * XORWOW_COUNTER_STEP
    numbers = []
    for _ in range(count):
        numbers.append(_split(state, len(XORWOW_STATE))[-1] + counter & WORD)
        state = _apply(_thread_jump(), state)
    return numbers


def _xorshift(state):
    x, *rest, v = _split(state, len(XORWOW_STATE))
    t = x ^ x >> 2
    return _join([*rest, v, (v ^ v << 4 ^ t ^ t << 1) & WORD])


@cache
def _thread_jump():
    """The step is linear over GF(2), so squaring its matrix doubles the distance."""
    matrix = [_xorshift(1 << bit) for bit in range(32 * len(XORWOW_STATE))]
    for _ in range(XORWOW_LOG2_THREAD_DISTANCE):
        matrix = [_apply(matrix, column) for column in matrix]
    return matrix


def _apply(matrix, vector):
    return reduce(xor, (column for bit, column in enumerate(matrix) if vector >> bit & 1), 0)


def _split(number, words):
    return [number >> 32 * index & WORD for index in range(words)]


def _join(words):
    return sum(word << 32 * index for index, word in enumerate(words))
