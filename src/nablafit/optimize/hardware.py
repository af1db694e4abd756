"""Whether JAX has devices that are worth the seconds that it takes to import and compile."""

import importlib.util
import os
import sys

HAS_PLUGIN = importlib.util.find_spec("jax_plugins") is not None


def has_devices() -> bool:
    """A GPU, or several devices of any kind. JAX is asked only if it is loaded, has a plugin, or is told of devices."""
    is_told = "JAX_NUM_CPU_DEVICES" in os.environ or "device_count" in os.environ.get("XLA_FLAGS", "")
    if "jax" not in sys.modules and not is_told and not HAS_PLUGIN:
        return False
    import jax

    return jax.device_count() > 1 or jax.default_backend() != "cpu"
