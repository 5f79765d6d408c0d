"""The pages of docs/reference/ say what the code reads today."""

import pytest
from key_survey import Survey
from reference_pages import COMMAND, Keys, MismatchError, pages, words


@pytest.fixture(scope="module")
def survey():
    return Survey()


def test_the_pages_are_up_to_date(survey):
    for path, text in pages(survey).items():
        assert path.read_text() == text, f"{path} is stale. Write it again with: {COMMAND}"


def test_a_key_without_a_sentence_is_named(survey):
    meanings = words("keys.toml")
    del meanings["cluster"]["nodes"]
    with pytest.raises(MismatchError, match=r"needs a sentence about cluster\.nodes$"):
        Keys(survey.keys, meanings)


def test_a_sentence_without_a_key_is_named(survey):
    meanings = words("keys.toml")
    meanings["cluster"]["racks"] = "The cluster has this many racks."
    with pytest.raises(MismatchError, match=r"describes cluster\.racks, which no code reads$"):
        Keys(survey.keys, meanings)
