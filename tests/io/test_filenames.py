import ntpath
from urllib.parse import unquote

from hypothesis import example, given
from hypothesis import strategies as st

from earmark.io.filenames import make_portable_filename

FRAGMENTS = "CON", "nul", "COM1", "LPT¹", "CONIN$", "a", "鳥", *'. -/\\:*?"<>|%\n\u3000'


@given(st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=4).map("".join))
@example("CON")
@example("CONIN$")
@example("nul .a")
@example("../x")
def test_portable_filename_is_valid_on_windows_and_reversible(text):
    stem = make_portable_filename(text)
    assert not ntpath.isreserved(f"{stem}.png")
    assert not set(stem) & set("/\\")
    assert not stem.startswith((".", "-", " "))
    assert unquote(stem) == text


def test_ordinary_label_is_its_own_filename():
    for label in "Cetti's warbler", "condor", "Zaunkönig", "St. Lucia wren":
        assert make_portable_filename(label) == label
