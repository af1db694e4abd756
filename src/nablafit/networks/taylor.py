"""Jets: a value and a set of its partial derivatives, carried through a function in one pass."""

import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from nablafit.arrays import AnyArray
from nablafit.notation.symbols import Orders

Channels = tuple[Orders, ...]
"""The derivatives in a jet. The value comes first, and with each derivative come all the lower ones."""

Jet = Mapping[Orders, AnyArray]


def _below(orders: Orders) -> Iterable[Orders]:
    return itertools.product(*(range(order + 1) for order in orders))


def channels_for(wanted: Iterable[Orders]) -> Channels:
    return tuple(sorted({lower for orders in wanted for lower in _below(orders)}))


@functools.cache
def _chain_rule(orders: Orders) -> dict[tuple[Orders, ...], int]:
    """Faà di Bruno's formula: the products of inner derivatives in a derivative of f(z), and how often each occurs."""
    if not any(orders):
        return {(): 1}
    axis = next(index for index, order in enumerate(orders) if order)

    def shifted(base: Orders, by: int) -> Orders:
        return (*base[:axis], base[axis] + by, *base[axis + 1 :])

    products: Counter[tuple[Orders, ...]] = Counter()
    for factors, times in _chain_rule(shifted(orders, -1)).items():
        products[tuple(sorted((*factors, shifted((0,) * len(orders), 1))))] += times
        for index, factor in enumerate(factors):
            products[tuple(sorted((*factors[:index], shifted(factor, 1), *factors[index + 1 :])))] += times
    return products


def chain_factors(inner: Jet) -> Mapping[Orders, Mapping[int, AnyArray]]:
    """What multiplies each derivative of f in each derivative of f(z), from the jet of z. It is the same for any f."""
    found: dict[Orders, dict[int, AnyArray]] = {orders: {} for orders in inner}
    for orders, by_rank in found.items():
        for factors, times in _chain_rule(orders).items() if any(orders) else ():
            term = _product(times, *(inner[factor] for factor in factors))
            by_rank[len(factors)] = by_rank[len(factors)] + term if len(factors) in by_rank else term
    return found


def compose(outer: Sequence[AnyArray], factors: Mapping[Orders, Mapping[int, AnyArray]]) -> Jet:
    """The jet of f(z), from f, f', f'', ... at z's value and the `chain_factors` of z."""
    return {
        orders: _total(outer[rank] * factor for rank, factor in own.items()) if own else outer[0]
        for orders, own in factors.items()
    }


Terms = Mapping[Orders, Sequence[tuple[int, Orders, Orders]]]
"""For each channel of a result: how often a product occurs in it, and the channels of the two factors."""


@functools.cache
def _leibniz(channels: Channels) -> tuple[Terms, Terms]:
    """The product rule, and its transpose in the second factor."""
    forward, backward = ({orders: list[tuple[int, Orders, Orders]]() for orders in channels} for _ in range(2))
    for orders in channels:
        for lower in _below(orders):
            rest = tuple(a - b for a, b in zip(orders, lower, strict=True))
            times = math.prod(map(math.comb, orders, lower))
            forward[orders].append((times, rest, lower))
            backward[lower].append((times, rest, orders))
    return forward, backward


def multiply(first: Jet, second: Jet) -> Jet:
    return _combined(_leibniz(tuple(first))[0], first, second)


def pull_back(first: Jet, cotangent: Jet) -> Jet:
    """The transpose of multiplying by `first`."""
    return _combined(_leibniz(tuple(first))[1], first, cotangent)


def _combined(terms: Terms, first: Jet, second: Jet) -> Jet:
    return {
        orders: _total(_product(times, first[a], second[b]) for times, a, b in own) for orders, own in terms.items()
    }


def _product(times: int, first: AnyArray, *factors: AnyArray) -> AnyArray:
    return math.prod(factors, start=first if times == 1 else times * first)


def _total(parts: Iterator[AnyArray]) -> AnyArray:
    """The parts are fresh arrays, so the first can take up the others."""
    return functools.reduce(operator.iadd, parts)
