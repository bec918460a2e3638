"""What the property tests of the parsers do to a text."""

from hypothesis import settings
from hypothesis import strategies as st

briefly = settings(max_examples=settings.default.max_examples // 8)
"""For a property that is tried on many samples."""

scribble = st.text('09aZ.,:=-+*|<>/&{}[]"\\ \t\r\n\x00²é\ufffd', max_size=12)
_chatter = st.sampled_from(["root@node:~# ", "\x1b[0m", "Last login: today", "<b>", "}", '{"', "=" * 78, "| motd |"])
noise = st.lists(_chatter | scribble, max_size=4).map("\n".join)


@st.composite
def pieces(draw, text):
    """Without its start, and often without its end."""
    start = draw(st.integers(0, len(text)))
    return text[start : draw(st.none() | st.integers(start, len(text)))]


@st.composite
def garbled(draw, text):
    """Something else in place of a few characters, or of many."""
    start = draw(st.integers(0, len(text)))
    end = start + draw(st.integers(0, 2) | st.integers(0, len(text) - start))
    return text[:start] + draw(scribble) + text[end:]
