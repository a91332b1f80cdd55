"""A message names an option as its reader would type it."""

import ast
import re

import pytest

import evenhand as eh
from evenhand.usage import on_command_line, usage
from places import EXAMPLE, ROOT


@pytest.mark.parametrize(
    ("named", "flag", "keyword"),
    [
        (("unmatched", "drop"), "--unmatched drop", "unmatched='drop'"),
        (("population_size",), "--population-size", "population_size=..."),
        (("cut", {"age": (30.0, 45.5)}), "--cut age=30,45.5", "cut={'age': (30.0, 45.5)}"),
        (("recode", {"q": {"a b": None}}), "--recode 'q:a b='", "recode={'q': {'a b': None}}"),
        (("options", {"draws": 50}), "--set draws=50", "options={'draws': 50}"),
        (("population_count", "n"), "--population-count n", "Population(count='n')"),
        (("replace", True), "--replace", "replace=True"),
    ],
)
def test_both_spellings(named, flag, keyword):
    with on_command_line():
        assert usage(*named) == flag
    assert usage(*named) == keyword


def test_each_way_out_works_as_it_is_written(run):
    sides = EXAMPLE / "volunteers.csv", EXAMPLE / "population.csv"
    with pytest.raises(eh.DataError) as caught:
        eh.adjust(*sides, "age")
    keyword = re.search(r"cut=(\{.*?\})", caught.value.way_out)[1]
    assert eh.adjust(*sides, "age", cut=ast.literal_eval(keyword)).weights.all()
    command = ["weight", sides[0], "-p", sides[1], "--on", "age"]
    flag = re.search(r"--cut \w+=\w+", run(*command).stderr)[0]
    assert run(*command, *flag.split()).exit_code == 0


@pytest.mark.slow
def test_no_message_outside_the_command_line_spells_a_flag():
    def texts(node):
        is_help = isinstance(node, ast.Call) and getattr(node.func, "id", None) == "option"
        if isinstance(node, ast.Constant):
            yield str(node.value)
        elif not (
            is_help
            or (
                isinstance(getattr(node, "value", None), ast.Constant)
                and isinstance(node, ast.Expr)
            )
        ):
            for child in ast.iter_child_nodes(node):
                yield from texts(child)

    flags = [
        (path.name, text)
        for folder in ("core", "plugins", "connectors")
        for path in (ROOT / folder).rglob("*.py")
        if "cli" not in path.parts and path.name != "usage.py"
        for text in texts(ast.parse(path.read_text(encoding="utf-8")))
        if re.search(r"(^|\s)--[a-z]{2}", text)
    ]
    assert flags == []
