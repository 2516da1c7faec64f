import numpy as np
import polars as pl
import pytest

from befit.content import encoder
from befit.store import histories, specs

from helpers import campaign, people, play_day

THINGS = ["boots", "lamps", "tents", "mugs", "rugs", "pans"]


def lines(thing):
    return {"a": f"Big discount on {thing}", "b": f"An expert guide to {thing}"}


def history(engine, clock, crowd, liked):
    """Each campaign names its alternatives the other way round: only the text can carry over."""
    for n, thing in enumerate(THINGS):
        names = "ab" if n % 2 else "ba"
        texts = dict(zip(names, lines(thing).values(), strict=True))
        made = campaign(engine, texts, name=thing, policy={"explorer": "uniform"})
        wanted = np.where(liked == "a", *names)
        play_day(
            engine,
            clock,
            made,
            crowd,
            lambda s, w=wanted: 0.1 + 0.5 * (s["variant"].to_numpy() == w),
            n,
        )


def test_shared_trees_score_variants_that_they_never_saw(lite, clock):
    crowd = people(300)
    history(lite, clock, crowd, np.where(crowd["country"] == "DE", "a", "b"))
    made = campaign(lite, lines("sofas"), policy={"model": "trees", "explorer": "squarecb"})
    new = people(400, "new", seed=1)
    liked = np.where(new["country"] == "DE", "a", "b")
    assert (made.decide_batch(new, dry_run=True)["variant"].to_numpy() == liked).mean() > 0.8
    assert made.decide("one", {"country": "FR"}, dry_run=True).model_version == 1

    # Its own results, which say the opposite, then take over.
    for day in range(3):
        play_day(
            lite,
            clock,
            made,
            people(1500, f"d{day}"),
            lambda s: 0.1 + 0.6 * (s["variant"] == "b").to_numpy(),
        )
        made.train()
    rates = made.predict(new)
    assert (rates["b"] > rates["a"]).all()


def test_tastes_suit_a_new_campaign_to_people_on_its_first_day(lite, clock):
    crowd = people(600).select("person")
    liked = np.random.default_rng(9).choice(["a", "b"], crowd.height)
    lite.apply({"tastes": {"copy": {"size": 2}}})
    history(lite, clock, crowd, liked)
    assert "3,600 messages" in str(lite.train()[1])
    for model in "auto", "trees":
        made = campaign(lite, lines("sofas"), name=model, policy={"model": model})
        batch = made.decide_batch(crowd, dry_run=True)
        assert (batch["variant"].to_numpy() == liked).mean() > 0.75
        assert made.decide("p0", dry_run=True).probability == pytest.approx(batch["probability"][0])
    before = lite.tastes()
    assert before.columns[-2:] == ["taste.copy.1", "taste.copy.2"]

    history(lite, clock, crowd, liked)
    lite.train()
    strongest = max(before.columns[-2:], key=lambda name: before[name].std())
    assert np.corrcoef(before[strongest], lite.tastes()[strongest])[0, 1] > 0.6


def test_message_history(engine, clock, cli, where):
    engine.apply({"tastes": {"copy": {"size": 0}}})
    made = campaign(engine, {"a": "Hello", "quiet": {"nothing": True}})
    for events in ["open", "click"], ["open"], [], []:
        made.decide("ann", variants=["a"])
        made.decide("bob", variants=["quiet"])
        clock.advance(hours=1)
        for event in events:
            engine.track("ann", event)
        clock.advance(days=1)
    made.decide("ann", variants=["a"])  # too recent to count as ignored
    engine.train()
    counts = {"sent": 5, "opened": 2, "clicked": 1, "ignored": 2, "days_since_response": 3.1}
    known = {f"messages.{name}": value for name, value in counts.items()}
    assert engine.tastes().to_dicts() == [{"person": "ann", **known}]
    assert "ann,5,2,1,2,3.1" in cli("--db", where, "tastes")[1]

    engine.link("phone", "ann")
    tired = campaign(engine, name="tired", audience="messages.ignored >= 2")
    assert tired.decide("phone", dry_run=True).variant
    asked = pl.DataFrame({"person": ["phone", "bob"]})
    assert tired.decide_batch(asked)["variant"].is_null().to_list() == [False, True]
    assert engine.export_person("ann")["message_histories"][0]["attributes"] == known
    engine.forget("ann")
    assert engine.tastes().is_empty()


def test_somebody_erased_during_training_does_not_come_back(engine):
    campaign(engine).decide_batch(pl.DataFrame({"person": ["ann", "bob"]}))
    generation = specs.generation(engine.db)
    engine.forget("ann")
    histories.replace(
        engine.db, pl.DataFrame({"person": ["ann", "bob"], "attributes": "{}"}), 0, generation
    )
    assert histories.everybody(engine.db)["person"].to_list() == ["bob"]


def test_the_encoder_sees_only_what_was_known_when_a_message_was_sent():
    def responses(person, sent, known, responded):
        columns = person, sent, known, range(len(sent)), responded, [0.2] * len(sent)
        return encoder.Responses(*map(np.array, columns))

    contents = np.eye(4, dtype=np.float32)
    # The click on the second message came only after the third was sent.
    whole = responses([0, 0, 0, 1], [0, 10, 20, 30], [5, 25, 26, 31], [True, True, False, True])
    rows, inputs = whole.then(contents)
    assert rows.tolist() == [1, 2]
    only_the_first = responses([0], [0], [5], [True]).now(contents, 1)
    np.testing.assert_allclose(inputs, only_the_first.repeat(2, axis=0), rtol=1e-5)


def test_trees_judge_a_new_offer_by_its_terms(lite, clock):
    def offers(**rewards):
        terms = {"trips": 1, "spend": 30, "valid": "7d"}
        own = {name: {"offer": terms | {"reward": reward}} for name, reward in rewards.items()}
        return campaign(lite, components={"offer": own}, policy={"model": "trees"})

    made = offers(a=1, b=2, c=9, d=10)
    play_day(lite, clock, made, people(2000), lambda s: np.where(s["variant"] > "b", 0.4, 0.1))
    made.train()
    rates = offers(small=1.5, large=12).predict(people(1))
    assert rates["large"][0] > 2 * rates["small"][0]


def test_campaigns_of_every_shape_can_teach(lite, clock):
    lite.apply({"tastes": {"copy": {"size": 0}}})
    offer = {"offer": {"trips": 1, "spend": 30, "reward": 5, "valid": "7d"}}
    mixed = {"subject": {"a": "Hi", "b": "Yo"}, "gift": {"x": offer, "y": {"nothing": True}}}
    shapes = {
        "mixed": {"components": mixed, "holdout": 0.2},
        "wordless": {"components": {"size": {"s": {"data": {"n": 1}}, "l": {"data": {"n": 2}}}}},
        "weekly": {"subjects": lines("hats"), "policy": {"model": "trees"}},
    }
    for name, shape in shapes.items():
        made = campaign(lite, name=name, **shape)
        play_day(lite, clock, made, people(200).select("person"), lambda sent: 0.3)
    made = campaign(
        lite, {"a": "Other words", "c": "And more"}, "weekly", policy={"model": "trees"}
    )
    play_day(lite, clock, made, people(200), lambda sent: 0.3)
    lite.forget("p1")
    trainings = {training.name: training for training in lite.train()}
    assert [training.failure for training in trainings.values()] == [None] * len(trainings)
    assert trainings["trees for click"].decisions == 800
    assert lite.tastes().height == 199


def test_campaigns_that_exploited_do_not_drown_what_trees_learnt(lite, clock):
    crowd, suited = people(2000), []
    for n, thing in enumerate(["boots", "lamps", "tents", "rugs", "pans", "mugs", "sofas", "hats"]):
        texts = {"a": f"Cheap {thing} sale", "b": f"Luxury {thing} guide"}
        made = campaign(lite, texts, thing, policy={"model": "trees"})

        def rates(sent):
            suited.append((sent["variant"] == "a") == (crowd["country"] == "DE"))
            return np.where(suited[-1], 0.2, 0.04)

        play_day(lite, clock, made, crowd, rates, n)
        lite.train()
    assert pl.concat(suited[4:]).mean() > 0.9
