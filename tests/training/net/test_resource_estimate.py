import pytest

from earmark.training.net.resource_estimate import format_approximate_duration


@pytest.mark.parametrize(
    ("duration_s", "expected"), [(89, "89 s"), (100, "2 min"), (5340, "89 min"), (5400, "1.5 h")]
)
def test_format_approximate_duration_selects_unit(duration_s, expected):
    assert format_approximate_duration(duration_s) == expected
