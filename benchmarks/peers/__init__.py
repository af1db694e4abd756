"""The programs that nablafit is timed against. Each module runs in its own environment, without nablafit."""
