"""Which few of many coefficients to keep, when the loss is a quadratic in them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from nablafit.arrays import Array

Subset = tuple[int, ...]


@dataclass(frozen=True)
class Quadratic:
    """The loss is `rest - 2 load·c + c·information·c`."""

    information: Array
    load: Array
    rest: float

    def solve(self, subset: Subset) -> Array:
        matrix = self.information[np.ix_(subset, subset)]
        sizes = np.sqrt(np.diag(matrix)).clip(1e-150)
        scaled = matrix / np.outer(sizes, sizes) + 1e-12 * np.eye(len(subset))
        return np.linalg.solve(scaled, self.load[list(subset)] / sizes) / sizes

    def loss(self, subset: Subset) -> float:
        return max(self.rest - float(self.load[list(subset)] @ self.solve(subset)), 1e-13 * self.rest)

    def cost(self, subset: Subset, price: float) -> float:
        """The logarithm of the loss, plus `price` for each coefficient."""
        return float(np.log(self.loss(subset))) + price * len(subset)

    def extended(self, subset: Subset, barred: Subset = ()) -> Subset:
        """With the one more that lowers the loss most."""
        own, diagonal = list(subset), np.diag(self.information)
        sizes = np.sqrt(diagonal[own]).clip(1e-150)[:, None]
        crossed = self.information[own] / sizes
        reach = np.linalg.solve(crossed[:, own] / sizes.T + 1e-12 * np.eye(len(own)), crossed)
        left = diagonal - np.sum(crossed * reach, axis=0)
        gains = (self.load - (self.load[own] / sizes[:, 0]) @ reach) ** 2 / np.maximum(left, 1e-9 * diagonal + 1e-300)
        gains[[*subset, *barred]] = -1
        return tuple(sorted((*subset, int(np.argmax(gains)))))

    def exchanged(self, subset: Subset) -> Subset:
        """The best that swapping one for another, again and again, reaches."""
        while subset:
            rival = min((self.extended(_without(subset, own)) for own in subset), key=self.loss)
            if not self.loss(rival) < (1 - 1e-9) * self.loss(subset):
                break
            subset = rival
        return subset

    def path(self, start: Subset, most: int) -> dict[int, Subset]:
        """The best subset found of each size: up from none, up from `start`, and down again."""
        best: dict[int, Subset] = {0: (), len(start): start}

        def offer(subset: Subset) -> None:
            subset = self.exchanged(subset)
            best[len(subset)] = min(subset, best.get(len(subset), subset), key=self.loss)

        most = min(max(most, len(start)), len(self.load))
        for size in range(most):
            offer(self.extended(best[size]))
        for size in range(most, 1, -1):
            offer(min((_without(best[size], own) for own in best[size]), key=self.loss))
        return best

    def best_near(self, subset: Subset, price: float) -> Subset:
        """Add, drop and swap while that pays."""
        cost = partial(self.cost, price=price)
        while True:
            smaller = [_without(subset, own) for own in subset]
            rival = min([*smaller, *map(self.extended, (subset, *smaller)[len(subset) == len(self.load) :])], key=cost)
            if not cost(rival) < cost(subset) - 1e-9:
                return subset
            subset = rival


def _without(subset: Subset, index: int) -> Subset:
    return tuple(own for own in subset if own != index)
