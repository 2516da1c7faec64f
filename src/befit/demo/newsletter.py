"""A weekly newsletter of 100 variants. Each member likes the story about their own interest."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from befit.demo.members import events, some
from befit.engine import Engine

_WEEKS = 6

_SPEC = {
    "goal": {"event": "click", "window": "2d"},
    "audience": "has('member')",
    "control": {"share": 0.1, "variant": "news/sale/shop"},
    "policy": {"floor": 0.05},
    "components": {
        "subject": {
            "news": "This week at the shop",
            "name": "{{ first_name | default: 'Hello' }}, your weekend starts here",
            "question": "Where will you be on Saturday?",
            "hurry": "Last chance: it all ends on Sunday",
            "five": "Five things that we would pack",
        },
        "story": {
            "sale": "Last season's favourites, a third off while they last.",
            "hiker": "Three ridge walks that you can reach by train.",
            "cyclist": "A gravel loop for every kind of legs.",
            "camper": "How to sleep warm when it freezes at night.",
            "repair": "We mend what we sell. Bring in your worst zip.",
        },
        "button": {
            "shop": "Shop now",
            "read": "Read on",
            "show": "Show me",
            "plan": "Plan my weekend",
        },
    },
    "delivery": {
        "channel": "folder",
        "sender": "The Shop <hello@shop.example>",
        "body": (
            "<p>Hello {{ first_name | default: 'there' }},</p>\n<h2>{{ story }}</h2>\n"
            '<p><a href="https://shop.example/" style="padding:10px 18px;border-radius:6px;'
            'background:#146c4c;color:#fff;text-decoration:none">{{ button }}</a></p>'
        ),
    },
}


def story(engine: Engine, rng: np.random.Generator, members: pl.DataFrame) -> Iterator[float]:
    segments = {"member": {"where": "tier IS NOT NULL"}, "gold": {"where": "tier = 'gold'"}}
    engine.apply({"segments": segments, "campaigns": {"newsletter": _SPEC}})
    newsletter = engine.campaign("newsletter")
    subject, told, button = (pl.col("variant").str.split("/").list.get(part) for part in range(3))
    rate = (
        0.04
        * subject.replace_strict({"name": 1.6, "question": 1.2, "hurry": 0.7}, default=1.0)
        * button.replace_strict({"plan": 1.3}, default=1.0)
        * (1 + 1.2 * (told == pl.col("interest")))
    )
    for week in range(_WEEKS):
        send = f"week-{week + 1}"
        yield 7 * week + 3
        decided = newsletter.decide_batch(members.select("person"), send=send)
        yield 7 * week + 3.2
        clicking = some(rng, members.with_columns(decided["variant"]), rate)
        engine.track_batch(events(clicking, "click", campaign="newsletter"))
        yield 7 * week + 6
        newsletter.train()
