"""The peers' own environments, under `build/peers`."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
_PACKAGES = {
    "torch": ["torch==2.13.0", "deepxde==1.15.0", "tsfast==0.5.0"],
    "jinns": ["jinns==1.10.2", "pysindy==2.1.0"],
}
_HOMES = {"deepxde": "torch", "tsfast": "torch", "jinns": "jinns", "pysindy": "jinns", "scipy": "jinns"}


def command(peer):
    """What runs a peer's module, from `ROOT`. Its environment is made on first use."""
    folder = ROOT / "build" / "peers" / _HOMES[peer]
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *_PACKAGES[folder.name]], check=True)
        (folder / "installed").touch()
    return [folder / "bin" / "python", "-m", f"benchmarks.peers.with_{peer}"]
