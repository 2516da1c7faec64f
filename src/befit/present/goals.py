"""A goal in words."""

from befit.present.numbers import span
from befit.spec.goal import Goal


def aim(goal: Goal) -> str:
    """What is to be earned."""
    return "weighted outcome" if goal.weights else goal.value or goal.event


def conversion(goal: Goal) -> str:
    """What a person does to convert. Under `weights` that is whatever changes the outcome."""
    if not (weights := goal.weights):
        return goal.event
    worth = {
        "opt-in": weights.added,
        "completion": weights.completed or weights.reward,
        "sale": weights.sales,
    }
    return " or ".join(step for step, weight in worth.items() if weight)


def rate(goal: Goal) -> str:
    if goal.valued:
        return f"{aim(goal)} per {goal.given or 'person'}"
    return f"{goal.event} rate per {goal.given}" if goal.given else f"{goal.event} rate"


def within(goal: Goal) -> str:
    return f"within {span(goal.span)}"
