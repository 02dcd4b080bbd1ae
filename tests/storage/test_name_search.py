import os
import sqlite3
from contextlib import closing

import pytest

from earmark.storage.name_search import NAME_CONTAINS, register_name_search


@pytest.mark.parametrize(
    ("name", "substring", "expected"),
    [
        ("Forêt/a.wav", "FORET", True),
        ("Fore\u0302t/a.wav", "forêt", True),
        ("foret/a.wav", "Forêt", True),
        ("Tromsø/Łódź.wav", "tromso/lodz", True),
        ("ЛЕС/a.wav", "лес", True),
        ("caf\udce9/a.wav", "/a", True),
        ("a.wav", "", True),
        ("a.wav", "%", False),
        ("Forêt/a.wav", "forat", False),
    ],
)
def test_name_search_ignores_case_accents_and_normalization(name, substring, expected):
    with closing(sqlite3.connect(":memory:")) as connection:
        register_name_search(connection)
        query = f"SELECT {NAME_CONTAINS} FROM (SELECT ? AS name)"
        row = connection.execute(query, [os.fsencode(substring), os.fsencode(name)]).fetchone()
    assert row == (expected,)
