"""Launches of the optimizer kernels, and each optimizer's step in doubles."""

from types import SimpleNamespace

import numpy as np

from tests.equipment.bitsandbytes.cases import (
    CODES,
    EPSILON,
    GENERAL_8BIT,
    Case,
    Variant,
    assert_close,
    assert_quantized,
    blockwise_absmax,
    decode,
)

ADAM, MOMENTUM, RMSPROP, ADAGRAD, LION, ADEMAMIX = 0, 1, 2, 4, 5, 6
_TWO_STATES, _SQUARED_STATE = (ADAM, ADEMAMIX), (RMSPROP, ADAGRAD)
_TILE = 4096
_SIGNED_CODE, _UNSIGNED_CODE = CODES[GENERAL_8BIT], np.float32(np.linspace(0.05, 1, 256) ** 2)


def _settings(inputs):
    """Powers of two and their neighbours, which a float holds exactly."""
    shared = {"beta1": 0.875, "beta2": 0.96875, "beta3": 0.984375, "alpha": 2.0, "eps": 2.0**-20, "lr": 0.5}
    if inputs.is_other:
        options = {"step": 1, "weight_decay": 0.0, "max_unorm": 0.0, "gnorm_scale": 1.0}
    else:
        options = {"step": 7, "weight_decay": 0.25, "max_unorm": 0.5, "gnorm_scale": 0.5}
    return SimpleNamespace(**shared, **options, param_norm=3.0, skip_zeros=inputs.variant is Variant.SPECIAL)


def _pick(values, names):
    return {name: values[name] for name in names.split()}


def _step(kind, h, g, first, second=None, third=None):
    """The new states, and what is subtracted from the parameters for a learning rate of one."""
    if kind in _TWO_STATES:
        first, second = h.beta1 * first + (1 - h.beta1) * g, h.beta2 * second + (1 - h.beta2) * g * g
        momentum, states = first / (1 - h.beta1**h.step), [first, second]
        if kind == ADEMAMIX:
            states.append(h.beta3 * third + (1 - h.beta3) * g)
            momentum += h.alpha * states[2]
        return states, momentum / (np.sqrt(second / (1 - h.beta2**h.step)) + h.eps)
    if kind == MOMENTUM:
        first = g if h.step == 1 else h.beta1 * first + g
        return [first], first
    if kind == LION:
        return [h.beta2 * first + (1 - h.beta2) * g], np.sign(h.beta1 * first + (1 - h.beta1) * g)
    first = h.beta1 * first + (1 - h.beta1) * g * g if kind == RMSPROP else first + g * g
    return [first], g / (np.sqrt(first) + h.eps)


def _decayed_gradient(kind, h, g, p):
    return h.gnorm_scale * g + (0 if kind in (*_TWO_STATES, LION) else h.weight_decay * p)


def _new_parameters(kind, h, p, change):
    decay = 1 - h.lr * h.weight_decay
    return (p - change) * decay if kind in _TWO_STATES else p * (decay if kind == LION else 1) - change


def _float_states(inputs, kind, n):
    first = (
        inputs.positive(n) if kind in _SQUARED_STATE else inputs.normal(n * (1 + (kind == ADEMAMIX)), "f32")
    )
    return {"state1": first} | ({"state2": inputs.positive(n)} if kind in _TWO_STATES else {})


def _in_order(states, n):
    """AdEMAMix keeps its third state after its first."""
    first, *second = states
    return [first[:n], *second, first[n:]][: 1 + len(second) + (len(first) > n)]


def _assert_near(inputs, actual, expected):
    """Gradients and parameters, of size one or so, are rounded to the element type on the way."""
    assert_close(actual, expected, 8 * EPSILON[inputs.element] * (abs(expected) + 1))


def precondition(inputs, kind, tile, per_thread):
    n, h = inputs.count(tile), _settings(inputs)
    g, states = inputs.normal(n), _float_states(inputs, kind, n)

    def check(buffers):
        old = _in_order([*map(decode, states.values())], n)
        new, update = _step(kind, h, h.gnorm_scale * decode(g), *old)
        # Lion sums its new state and AdEMAMix its old one, where the others sum their update's squares.
        terms = {LION: new[0], ADEMAMIX: old[0]}.get(kind, update**2)
        assert_close(buffers["unorm"], [1 + terms.sum()], 1e-6 * abs(terms).sum())

    arguments = {"g": g, "p": inputs.normal(n), **states, "unorm": np.ones(1, np.float32)}
    arguments |= _pick(vars(h), "beta1 beta2 eps weight_decay step lr gnorm_scale") | {"n": n}
    return Case(-(-n // tile), tile // per_thread, arguments, check)


def update_32bit(inputs, kind, finds_the_norm=False):
    """With `finds_the_norm` it is the library's function, which may first launch `precondition`'s kernel."""
    n, h, norm = inputs.count(_TILE), _settings(inputs), 4.0
    g, p, states = inputs.normal(n), inputs.normal(n), _float_states(inputs, kind, n)

    def check(buffers):
        gradient = _decayed_gradient(kind, h, decode(g), decode(p))
        new, update = _step(kind, h, gradient, *_in_order([*map(decode, states.values())], n))
        limit = h.max_unorm * h.param_norm + (0 if kind in _TWO_STATES else h.eps)
        actual_norm = norm
        if finds_the_norm and h.max_unorm and kind in (ADAM, MOMENTUM, RMSPROP):
            _, undecayed = _step(kind, h, h.gnorm_scale * decode(g), *map(decode, states.values()))
            actual_norm = np.linalg.norm(undecayed)
            assert_close(buffers["unorm"], [actual_norm**2], 1e-5 * actual_norm**2)
        scale = limit / actual_norm if h.max_unorm and kind not in (ADAGRAD, ADEMAMIX) else 1
        _assert_near(inputs, buffers["p"], _new_parameters(kind, h, decode(p), scale * h.lr * update))
        for actual, expected in zip(_in_order([buffers[name] for name in states], n), new, strict=True):
            _assert_near(inputs, actual, expected)

    betas = "beta1 beta2 beta3 alpha" if kind in _TWO_STATES else "beta1 beta2"
    arguments = {"g": g, "p": p, **states, "unorm": np.float32([norm**2])}
    arguments |= _pick(
        vars(h), f"max_unorm param_norm {betas} eps weight_decay step lr gnorm_scale skip_zeros"
    )
    return Case(-(-n // _TILE), 1024, arguments | {"n": n}, check)


def update_8bit(inputs, kind, block, _per_thread):
    # AdEMAMix finds its third state's scales at n / block, so it needs whole blocks.
    n, h = 2 * block if kind == ADEMAMIX else inputs.count(block), _settings(inputs)
    h.skip_zeros = inputs.is_other  # Never with a zero gradient, for which the kernels store an unset state.
    blocks, copies = -(-n // block), 1 + (kind == ADEMAMIX)
    g, p = inputs.normal(n), inputs.normal(n)
    codes = {"code1": _UNSIGNED_CODE if kind in _SQUARED_STATE else _SIGNED_CODE}
    states, scales = {"state1": inputs.bytes(n * copies)}, {"absmax1": inputs.positive(blocks * copies)}
    if kind in _TWO_STATES:
        codes["code2"], states["state2"], scales["absmax2"] = (
            _UNSIGNED_CODE,
            inputs.bytes(n),
            inputs.positive(blocks),
        )

    def unpack(buffers):
        indices, absmax = (_in_order([buffers[name] for name in names], size) for names, size in layout)
        return zip(indices, absmax, [*codes.values(), _SIGNED_CODE], strict=False)

    def check(buffers):
        old = [
            decode(code[index]) * absmax.repeat(block)[:n] for index, absmax, code in unpack(states | scales)
        ]
        new, update = _step(kind, h, _decayed_gradient(kind, h, decode(g), decode(p)), *old)
        if kind in _SQUARED_STATE:  # These divide the gradient as it came.
            update = decode(g) / (np.sqrt(new[0]) + h.eps)
        _assert_near(inputs, buffers["p"], _new_parameters(kind, h, decode(p), h.lr * update))
        for (indices, absmax, code), state in zip(unpack(buffers), new, strict=True):
            _assert_near(inputs, absmax, blockwise_absmax(state, block))
            assert_quantized(indices, state / absmax.repeat(block)[:n], code, slack=1e-3)

    layout = (states, n), (scales, blocks)
    betas = "beta1 beta2 beta3 alpha" if kind in _TWO_STATES else "beta1 beta2"
    arguments = {"p": p, "g": g, **states, **_pick(vars(h), f"{betas} eps step lr"), **codes, **scales}
    arguments |= _pick(vars(h), "weight_decay gnorm_scale skip_zeros") | {"n": n}
    return Case(blocks, block, arguments, check)
