import pytest

from smedic.slurm.output_files import OutputFiles, from_sacct, from_squeue


@pytest.mark.parametrize(
    ("job", "patterns", "expected"),
    [
        ("812", ("", ""), ["/home/ann/slurm-812.out"]),
        ("800_3", ("/home/ann/slurm-812.out", ""), ["/home/ann/slurm-800_3.out"]),
        ("800_3", None, ["/home/ann/slurm-800_3.out"]),
        ("800_3", ("logs/%x-%A_%3a-%j", "/tmp/%u.%N.err"), ["/home/ann/logs/a%j-800_003-812", "/tmp/ann.gpu01.err"]),
        ("812", ("100%%-%6j-%q", "100%%-%6j-%q"), ["/home/ann/100%-000812-%q"]),
        ("812", ("\\%j", ""), ["/home/ann/%j"]),
    ],
)
def test_patterns_are_filled_in_as_sbatch_does(job, patterns, expected):
    assert OutputFiles(1000, "a%j", "/home/ann", patterns).paths(job, "812", "ann", "gpu01") == expected


def test_a_name_cannot_pose_as_another_owner():
    text = "811~7~1~n1~x~/a~~~\n812~1000~1~n1~x\n812|0|1~/b~/b/out~N/A~\n"
    assert from_squeue(text, "~", "812") == OutputFiles(1000, "x\n812|0|1", "/b", ("/b/out", ""), "n1")


def test_an_older_accounting_has_no_paths():
    assert from_sacct("812~1000~x~/b~\n", "~", "812", 4).patterns is None
    with pytest.raises(ValueError, match="add up"):
        from_sacct("812~1000~x~/b", "~", "812", 4)
