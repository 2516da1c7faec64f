"""A simulated shop, run through the real engine."""

from befit.demo.shop import simulate

__all__ = ["simulate"]
