import subprocess
import sys

import numpy as np

from befit.learn import network


def squared_error(weights, batch):
    return (network.forward(weights, "net", batch["x"])[:, 0] - batch["y"]) ** 2


def fitted(x, y, **more):
    start = network.layers("net", [2, 32, 1], np.random.default_rng(0))
    rows = {"x": x, "y": y, **more}
    weights = network.train(start, squared_error, rows, seed=0, rate=0.01, max_steps=400)
    return network.forward(weights, "net", x)[:, 0]


def test_it_learns_a_product_and_ignores_rows_without_weight():
    x = np.random.default_rng(1).uniform(-1, 1, (3000, 2)).astype(np.float32)
    truth, trusted = x[:, 0] * x[:, 1], np.arange(3000) % 3 > 0
    predicted = fitted(x, np.where(trusted, truth, 9), weight=trusted.astype(np.float32))
    assert np.abs(predicted - truth).mean() < 0.05


def test_running_needs_no_framework_and_training_says_which_extra_it_needs():
    program = """
import sys; sys.modules["jax"] = None
import numpy as np
from befit.learn import network
weights = network.layers("net", [2, 4, 3], np.random.default_rng(0))
print(network.forward(weights, "net", np.ones((5, 2), np.float32)).shape)
network.train(weights, print, {"x": np.ones(9)}, seed=0)
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.stdout == "(5, 3)\n"
    assert "BefitError: Training a neural network needs befit's `towers` extra" in ran.stderr
