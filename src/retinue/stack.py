"""Where 0.1.0 offered `Stack`, which a program needs to make a `retinue.testing.Harness` outside pytest."""

from retinue.embedded import LocalModel, Stack

__all__ = ["LocalModel", "Stack"]
