"""The `nettest` section: where the site's network tests are, and how srun starts them."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from smedic.settings.values import Deadline, OneOrMore, Section, Size, amount


def _folder(path: Path) -> Path:
    if not path.is_absolute():
        raise ValueError("expected an absolute path")
    if "=" in str(path) or not str(path).isprintable():  # `env` would take the program for a variable.
        raise ValueError("expected a path without = or control characters")
    return path


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not (re.fullmatch(pattern, text) and text.isprintable()):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(check)


_MpiType = Annotated[str, _matching(r"\w+", "a type from `srun --mpi=list`, such as pmix")]
_Image = Annotated[str, _matching(r".+", "an image, such as /images/nccl.sqsh")]
_Mount = Annotated[str, _matching(r"/[^,]*", "one mount, such as /opt/nccl:/opt/nccl:ro")]
_JobOption = Annotated[str, _matching(r"--[a-z-]+(=.+)?", "a long option of salloc, such as --account=ops")]


def _variables(values: dict[str, str]) -> dict[str, str]:
    for name, value in values.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError(f"{name!r} is not the name of a variable")
        if not value.isprintable():
            raise ValueError(f"the value of {name} has a control character")
    return values


def _test_size(text: str) -> str:
    if amount(text) < 2**20:
        raise ValueError("expected a size of at least 1M, such as 4G")
    return text


class NettestSettings(Section):
    dir: Annotated[Path, AfterValidator(_folder)] | None = Field(
        default=None, description="The nodes' folder of nccl-tests, perftest and nvbandwidth. The `PATH` comes next."
    )
    mpi: _MpiType | None = Field(
        default=None, description="For `srun --mpi`: `pmix` or `pmi2`. By default, `MpiDefault`."
    )
    image: _Image | None = Field(default=None, description="Run the tests in this container, through pyxis.")
    mounts: Annotated[tuple[_Mount, ...], OneOrMore] = Field(
        default=(), description="For that container, each as `FROM:TO`."
    )
    env: Annotated[dict[str, str], AfterValidator(_variables)] = Field(
        default={}, description="Variables for the tests, such as `NCCL_IB_HCA`. No shell expands them."
    )
    job_options: Annotated[tuple[_JobOption, ...], OneOrMore] = Field(
        default=(), description="What the site demands of a job, such as `--account=ops`, for `salloc`."
    )
    size: Annotated[Size, AfterValidator(_test_size)] = Field(
        default="4G", description="The largest message. Lower it for a network below 100 Gb/s."
    )
    timeout: Deadline = Field(default=120, description="Deadline of one test, with its start.")

    @property
    def is_set(self) -> bool:
        return bool(self.model_fields_set)
