"""Small offer campaigns for tests."""

SMALL = {"trips": 2, "spend": 30, "reward": 5, "valid": "14d"}
LARGE = {"trips": 3, "spend": 60, "reward": 20, "valid": "14d"}


def programme(engine, alternatives=None, name="bonus", **spec):
    default = {
        "goal": {"event": "offer_added", "window": "14d"},
        "components": {"offer": alternatives or {"small": {"offer": SMALL}}},
    }
    engine.apply({"campaigns": {name: default | spec}})
    return engine.campaign(name)
