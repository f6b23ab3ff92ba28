from pathlib import Path

from npuscope.advice import rules
from npuscope.advice.registry import all_rules
from npuscope.advice.wording import duration, named_ranks, size
from scripts import generate_advice_docs


def test_each_rule_is_in_the_file_named_after_its_code():
    files = {path.stem for path in Path(rules.__file__).parent.glob("[a-z]*.py")}
    assert files == {code.replace("-", "_") for code in all_rules()}


def test_the_manual_is_up_to_date():
    assert generate_advice_docs.PAGE.read_text() == generate_advice_docs.page(), "Run scripts.generate_advice_docs."


def test_numbers_and_ranks_in_words():
    assert [duration(999), duration(81_543_000), size(1536)] == ["999 ns", "81.54 ms", "1.50 KiB"]
    assert [named_ranks([3]), named_ranks([1, 0]), named_ranks([7, 0, 1, 2])] == [
        "rank 3",
        "ranks 0 and 1",
        "ranks 0 to 2 and 7",
    ]
