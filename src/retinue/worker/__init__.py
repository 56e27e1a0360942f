"""Puts Retinue into a Temporal client and worker."""
