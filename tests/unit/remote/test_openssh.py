import pytest

from smedic.remote.openssh import Retry, parse_ssh_error


@pytest.mark.parametrize(
    "text",
    [
        "kex_exchange_identification: Connection closed by remote host\nConnection closed by UNKNOWN port 65535",
        "banner exchange: Connection to UNKNOWN port 65535: Broken pipe",
    ],
)
def test_a_proxy_that_ends_at_once_is_tried_again_whether_ssh_was_reading_or_writing(text):
    problem, retry = parse_ssh_error(text, 10)
    assert (problem.code, retry) == ("unreachable", Retry.SOON)
