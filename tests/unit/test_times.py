from datetime import datetime

import pytest

from smedic.commands import options
from smedic.util.errors import SmedicError

NOW = datetime(2026, 12, 25, 12).timestamp()


@pytest.mark.parametrize(
    ("read", "text", "meant"),
    [
        (options.past, "2d", "2026-12-23 12:00"),
        (options.past, " 1H30m ", "2026-12-25 10:30"),
        (options.past, "2026-12-24", "2026-12-24 00:00"),
        (options.past, "2026-12-24 08:15", "2026-12-24 08:15"),
        (options.past, "2026-12-24t08:15:00+02:00", "2026-12-24 06:15Z"),
        (options.past, "20261224", "2026-12-24 00:00"),
        (options.past, "Yesterday", "2026-12-24 00:00"),
        (options.past, "17:30", "2026-12-24 17:30"),
        (options.future, "17:30", "2026-12-25 17:30"),
        (options.future, "9:00", "2026-12-26 09:00"),
        (options.future, "4h", "2026-12-25 16:00"),
    ],
)
def test_a_time_as_people_type_it(read, text, meant):
    assert read(text, "--since", NOW) == datetime.fromisoformat(meant).timestamp()


@pytest.mark.parametrize(
    "text", ["01/02/2027", "2027-13-01", "25:00", "soon", "", "-4h", "4", "0s", "2020-01-01", "99999w"]
)
def test_what_is_ambiguous_or_past_is_refused(text):
    with pytest.raises(SmedicError, match=r"^--for: "):
        options.future(text, "--for", NOW)


@pytest.mark.parametrize("text", ["4", "4:00", "tomorrow", "2027-01-01"])
def test_a_length_of_time_needs_its_unit(text):
    with pytest.raises(SmedicError, match="a duration with its unit"):
        options.after(text, "--for", NOW)
