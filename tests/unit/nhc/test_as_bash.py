"""NHC is written in bash, so bash decides what a line's words are and what a pattern matches."""

import re
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from smedic.settings.values import matches
from smedic.setup.nhc.conf import read_lines, split
from smedic.setup.nhc.patterns import Match, Untranslatable

TEXTS = ["", "a", "ab", "a.b", "a b", "b1", "a*", "[a]", "a\\b", "A-", "a]", "d", "a$", "a|b", "a{1}", "!a", "^"]


def bash(script, *arguments, stdin=""):
    command = ["bash", "-f", "-c", script, "bash", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, env={"LC_ALL": "C"}, check=False).stdout


def joined(*pieces):
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=7).map("".join)


@settings(max_examples=300)
@given(joined(*"ab  \t''\"\"\\\\$#{},~*=!/", "..", "$a"))
@example(r"""'/^a$/' "b$" "\\$c" a#b '' # it's""")
def test_a_line_that_is_accepted_has_the_words_that_bash_finds(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "words.conf").write_text(f"* || x {text} z\n")
    try:
        words = split(read_lines(path)[0].text.partition("||")[2])
    except Untranslatable:
        return
    found = bash(r"""read line; eval "printf '%s\n' ${line#*||}" """, stdin=path.read_text())
    assert words == found.splitlines()


@pytest.mark.parametrize(
    "pattern",
    [
        *("a", "*", "a*", "*b", "?", "a.b", "[ab]*", "[!a]*", "[^a]*", r"a\*", r"\[a]", "*[]]", "[[:upper:]]-", "a$"),
        *("a|b", "a{1}", "[a", "^", "*[[:space:]]*", "/a/", "//", "/^a$/", "/a.b/", r"/a\.b/", "/^(a|d)$/", "/[!a]a/"),
        *("/[[:digit:]]/", "/^[^[:alpha:]]/", r"/[\.]b/", r"/\d/", r"/\<b/", r"/a\>/", r"/\s/", "/^.{2}$/", "/[]]/"),
        *("/[[:punct:]]$/", "/[[]/", "/[a|]b/"),
    ],
)
def test_a_pattern_matches_the_same_in_bash_in_grep_and_in_the_settings(pattern):
    is_regex = re.fullmatch("/.*/", pattern)
    script = f'p=$1; shift; for t; do [[ $t {"=~" if is_regex else "=="} $p ]] && printf "%s\\n" "$t"; done'
    expected = bash(script, pattern[1:-1] if is_regex else pattern, *TEXTS).splitlines()
    match = Match.of(pattern)
    assert [text for text in TEXTS if re.search(match.python, text)] == expected
    assert [text for text in TEXTS if matches(match.setting, text)] == expected
    assert [text for text in TEXTS if not matches(Match.of(f"!{pattern}").setting, text)] == expected
    assert bash(match.grep.replace("grep -q", "/bin/grep"), stdin="\n".join(TEXTS)).splitlines() == expected
