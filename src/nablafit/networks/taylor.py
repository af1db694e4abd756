"""Jets: a value and a set of its partial derivatives, carried through a function in one pass."""

import functools
import itertools
import math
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


def compose(outer: Sequence[AnyArray], inner: Jet) -> Jet:
    """The jet of f(z), from the jet of z and from f, f', f'', ... at z's value."""
    return {
        orders: _total(
            _product(times, outer[len(factors)], *(inner[factor] for factor in factors))
            for factors, times in _chain_rule(orders).items()
        )
        for orders in inner
    }


def _leibniz(channels: Iterable[Orders]) -> Iterator[tuple[Orders, int, Orders, Orders]]:
    """The terms of the product rule: which derivative, how often, and the derivatives of the two factors."""
    for orders in channels:
        for lower in _below(orders):
            rest = tuple(a - b for a, b in zip(orders, lower, strict=True))
            yield orders, math.prod(map(math.comb, orders, lower)), rest, lower


def multiply(first: Jet, second: Jet) -> Jet:
    terms = list(_leibniz(first))
    return {
        orders: _total(_product(times, first[a], second[b]) for whole, times, a, b in terms if whole == orders)
        for orders in first
    }


def pull_back(first: Jet, cotangent: Jet) -> Jet:
    """The transpose of multiplying by `first`."""
    terms = list(_leibniz(first))
    return {
        orders: _total(_product(times, first[a], cotangent[whole]) for whole, times, a, b in terms if b == orders)
        for orders in first
    }


def _product(times: int, first: AnyArray, *factors: AnyArray) -> AnyArray:
    return math.prod(factors, start=first if times == 1 else times * first)


def _total(parts: Iterable[AnyArray]) -> AnyArray:
    first, *rest = parts
    return sum(rest, first)
