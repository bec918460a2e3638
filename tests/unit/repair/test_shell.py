"""Values reach a real shell as text."""

import shutil
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from smedic.repair.language.playbook import misuse
from smedic.repair.language.variables import Parameter, shell_command

PARAMETERS = {"x": Parameter(), "n": Parameter(type="integer")}
SHELLS = [name for name in ("sh", "bash") if shutil.which(name)]
SHOW = 'show() { printf "[%s]" "$@"; printf "\\0"; }\n'
PLACES = {
    "show $x": "[{}]",
    "show ${x}": "[{}]",
    'show "$x"': "[{}]",
    'show "it\'s $x" a$x$x': "[it's {0}][a{0}{0}]",
    "show 'a'$x'b'": "[a{}b]",
    "show ${x-none} ${x%$x}$x": "[{0}][{0}]",
    "show ${n:+-n $x}": "[-n][{}]",
    "show \\$x \\\\$x": "[$x][\\{}]",
    'show "$(printf %s. $x)"': "[{}.]",
    'y=`printf %s. $x`; show "$y"': "[{}.]",
    'show "$(case a in a) printf %s. $x;; esac)"': "[{}.]",
    "# it's $nothing\nshow $x": "[{}]",
    'cat <<END\nit\'s "$x" $(printf %s. $x)\nEND\nshow $x': 'it\'s "{0}" {0}.\n[{0}]',
    "cat <<-'END'\n\tit's $y\n\tEND\nshow $x": "it's $y\n[{}]",
    "sh -c 'printf [%s] $x'; show": "[{}][]",
    "(trap 'show $x' EXIT)": "[{}]",
    "show $(($n + (n << 1))) $x": "[9][{}]",
}
PIECES = ["'", '"', "$(touch hit)", "`touch hit`", "\n", "*", " ", "-n", "\\", ";touch hit", "$n", "}", "END", "é", "a"]


def run(shell, script, folder, **variables):
    *env, _, flags, code = shell_command(script, variables)
    done = subprocess.run(["env", *env, shell, flags, code], cwd=folder, capture_output=True, check=True)
    return done.stdout.decode()


@pytest.mark.parametrize("shell", SHELLS)
@settings(max_examples=30)
@given(value=st.lists(st.sampled_from(PIECES)).map("".join) | st.text(st.characters(codec="utf-8", min_codepoint=1)))
@example(value="")
@example(value="*")
@example(value="-n  two words")
@example(value="\nEND\ntouch hit\n")
def test_a_value_is_one_word_and_never_code_wherever_it_stands(tmp_path_factory, shell, value):
    folder = tmp_path_factory.mktemp("shell")
    (folder / "for-a-glob").touch()
    printed = run(shell, SHOW + "\n".join(PLACES), folder, x=value, n="3").split("\0")[:-1]
    assert dict(zip(PLACES, printed, strict=True)) == {place: form.format(value) for place, form in PLACES.items()}
    assert not (folder / "hit").exists()


def test_all_those_places_are_allowed():
    assert {place: problem for place in PLACES if (problem := misuse("command", place, PARAMETERS))} == {}


@pytest.mark.parametrize(
    "script", ["echo '$x'", "echo 'node=${node}'", """curl -d '{"node": "$node"}'""", "cat <<'END'\n$x\nEND"]
)
def test_a_variable_that_the_shell_would_not_fill_in_is_refused(script):
    assert "is not filled in within single quotes" in misuse("command", script, PARAMETERS)


@pytest.mark.parametrize("script", ["echo $(($x + 1))", "echo $((output + 1))"])
def test_text_is_refused_in_arithmetic(script):
    assert "only an integer or a duration" in misuse("command", script, PARAMETERS)


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ('words="a  b"; echo $words', "a b\n"),
        ("for one in 1 2; do echo $((one + 0x10)); done", "17\n18\n"),
        ("echo a b | while read -r first rest; do echo $rest; done", "b\n"),
        ("echo a b | awk -vi=2 '{ print $i }'", "b\n"),
        ("echo ${not_set:-none} ${#x} $#", "none 3 0\n"),
    ],
)
def test_a_scripts_own_variables_are_left_to_the_shell(tmp_path, script, printed):
    assert (misuse("command", script, PARAMETERS), run("sh", script, tmp_path, x="abc")) == (None, printed)


def test_a_command_ends_at_its_first_error(tmp_path):
    with pytest.raises(subprocess.CalledProcessError):
        run("sh", "false\ntrue", tmp_path)
