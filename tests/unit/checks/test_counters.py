import pytest

from smedic.api import Counters

MINUTE = 60


def growth(readings):
    """Within an hour, after these totals by minute. Each sample passes through its stored form."""
    kept = None
    for minute, total in readings.items():
        last = kept and Counters.recall(kept, minute * MINUTE, None)
        counters = Counters.after(last, {"port": total}, 60 * MINUTE)
        kept = counters.keep(minute * MINUTE)
    return counters.growth("port")


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        pytest.param({0: 900}, 0, id="the first reading is the baseline"),
        pytest.param({0: 900, 5: 902, 10: 905}, 5, id="rises add up"),
        pytest.param({0: 0, 5: 1, 60: 2, 66: 3, 70: 4}, 3, id="the window slides"),
        pytest.param({0: 0, 5: 7, 65: 7}, 0, id="a rise is forgotten"),
        pytest.param({0: 65530, 5: 4}, 4, id="a wrap"),
        pytest.param({0: 900, 5: 0, 10: 900}, 0, id="a gap"),
        pytest.param({0: 0, 60.1: 3}, 3, id="hourly sweeps"),
        pytest.param({0: 0, 24 * 60: 48}, 2, id="a day's rise counts by its share"),
    ],
)
def test_growth_is_that_within_the_window(readings, expected):
    assert growth(readings) == expected


def test_a_stored_sample_that_no_longer_fits_is_dropped():
    kept = Counters().keep(0)
    kept.values["totals"] = "many"
    assert Counters.recall(kept, 0, None) is None
