import pytest


@pytest.mark.slow
def test_in_a_script_the_demo_tells_its_true_story_and_ends(cli, tmp_path):
    status, output, errors = cli("demo")
    assert status == 0
    assert "made up" in errors
    assert "Yes. It earns more than business as usual." in output
    assert "Where device = 'phone'" in output
    assert "'app' does better than 'gift'" in output
    assert "/sign-in" not in output
    assert not list(tmp_path.iterdir())
