"""A check that renames a code must not silently turn off a rule that knows the old one."""

import inspect
import re
from fnmatch import fnmatchcase

import pytest

from smedic.collect.catalogue import built_in
from smedic.model import labels

NAMED = {name: value for name, value in vars(labels).items() if name.isupper()}


def words_in(value):
    return [value] if isinstance(value, str) else value


def test_each_named_check_is_built_in():
    groups = [value for name, value in NAMED.items() if name.endswith("_CHECK") or name.startswith("ABOUT_")]
    names = {name for group in groups for name in words_in(group)}
    assert {"gpu", "ecc"} <= names <= built_in().keys()


@pytest.mark.parametrize("label", sorted({word for value in NAMED.values() for word in words_in(value) if "/" in word}))
def test_each_label_is_in_the_table_of_its_check(label):
    check, _, code = label.partition("/")
    table = inspect.getdoc(inspect.getmodule(built_in()[check].judge))
    codes = ["hung", *re.findall(r"^\| `(\S+)` \|", table, re.MULTILINE)]
    assert any(fnmatchcase(one, "N" if code.isdecimal() else code) for one in codes)
