import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from earmark.io.cell_lists import join_list, split_list


@given(
    st.lists(st.text("abc ,;|'\"\n[](){}鳥", min_size=1).map(str.strip).filter(bool), max_size=4)
)
@example(['Cetti\'s "explosive" song', "two\nlines"])
@example(["a (", "b)", "c('d')", "set()"])
def test_split_list_inverts_join_list(items):
    assert split_list(join_list(items)) == items


@pytest.mark.parametrize(
    "text", ["a, b", "a|b", "['a', 'b']", "['a' 'b']", '["a","b"]', "('a', 'b')", 'c("a", "b")']
)
def test_split_list_parses_each_notation(text):
    assert split_list(text) == ["a", "b"]


def test_comma_in_parentheses_is_no_separator():
    assert split_list("Cats (lions, tigers), dog") == ["Cats (lions, tigers)", "dog"]
