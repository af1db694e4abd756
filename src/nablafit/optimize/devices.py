"""Arrays over rows, dealt out to all of JAX's devices, in this process and in any others of the job."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from nablafit.arrays import AnyArray, Array

_CPU_ROWS, _GPU_ROWS = 512, 4096
"""What one device takes in one call. The shapes are fixed, so one compilation serves any number of rows."""


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(np.array(jax.devices()), ("devices",)), PartitionSpec(*axes))


def _placed(array: Array, sharding: NamedSharding) -> AnyArray:
    """Every process holds the whole array, and fills its own devices."""
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def everywhere(array: Array) -> AnyArray:
    return _placed(np.asarray(array), _sharding())


def slabs(array: Array) -> Iterator[AnyArray]:
    """The last axis in equal pieces, each as (device, ..., row). The last one is filled up with zeros."""
    devices, rows = jax.device_count(), _CPU_ROWS if jax.default_backend() == "cpu" else _GPU_ROWS
    for start in range(0, array.shape[-1], devices * rows):
        slab, part = np.zeros((*array.shape[:-1], devices * rows)), array[..., start : start + devices * rows]
        slab[..., : part.shape[-1]] = part
        yield _placed(np.moveaxis(slab.reshape(*array.shape[:-1], devices, rows), -2, 0), _sharding("devices"))


def on_each(function: Callable[[Any, Any], AnyArray]) -> Callable[[Any, Any], AnyArray]:
    """`function(shared, own)` for each device's part of a slab. No device waits for another."""
    return jax.jit(jax.vmap(function, (None, 0)), out_shardings=_sharding("devices"))


@functools.cache
def _collectives() -> tuple[Any, Any]:
    functions = functools.partial(jnp.sum, axis=0), lambda slab: jnp.moveaxis(slab, 0, -2)
    total, gathered = (jax.jit(own, out_shardings=_sharding()) for own in functions)
    return total, gathered


def summed(parts: Iterable[AnyArray]) -> AnyArray:
    """The sum over slabs and devices, on every device. Each adds up its own first, so one message is sent."""
    # Waiting for each sum keeps the queue, and with it the memory, from growing with the number of slabs.
    return _collectives()[0](functools.reduce(lambda total, part: jax.block_until_ready(total + part), parts))


def joined(parts: Iterable[AnyArray], rows: int) -> Array:
    """The inverse of `slabs`."""
    whole = (np.asarray(_collectives()[1](part)) for part in parts)
    return np.concatenate([own.reshape(*own.shape[:-2], -1) for own in whole], axis=-1)[..., :rows]
