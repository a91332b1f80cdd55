"""A candidate's own choices, typed after --set as for the options of the same names."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from evenhand.cli.parameters import Decorator, names, pairs, together
from evenhand.errors import UsageError
from evenhand.spec.variables import split_names
from evenhand.studies.candidates import choice_named, split_key


def _parameter_of(key: str, labels: Sequence[str], command: click.Command) -> Any:
    name = choice_named(split_key(key, labels)[1])
    return next((own for own in command.params if own.name == name), None)


def gathered(
    context: click.Context, parameter: click.Parameter, texts: Sequence[str]
) -> dict[str, Any] | None:
    """As `pairs`, but a choice may be repeated where its option may. A job keeps this text."""
    repeatable = {own.name for own in context.command.params if own.multiple}
    lists: dict[str, list[str]] = {}
    others = []
    for text in texts:
        (key,) = pairs(context, parameter, [text]) or {}
        if choice_named(key.rpartition(".")[2]) in repeatable:
            # The option's own parser must still see any escaped sign.
            lists.setdefault(key, []).append(text.partition("=")[2].strip())
        else:
            others.append(text)
    repeated = {key: own if len(own) > 1 else own[0] for key, own in lists.items()}
    return {**(pairs(context, parameter, others) or {}), **repeated} or None


candidates: Decorator[Any] = together(
    click.option(
        "-m",
        "--methods",
        metavar="NAMES",
        multiple=True,
        callback=names,
        help="Only these methods. LABEL=METHOD lets one stand several times.",
    ),
    click.option(
        "--set",
        "options",
        metavar="LABEL.OPTION=VALUE",
        multiple=True,
        callback=gathered,
        help="A method's option, or a label's own choice of another, as in tight.bounds=0.5,2.",
    ),
)


def parsed(given: Mapping[str, Any], command: click.Command) -> dict[str, Any] | None:
    """The `options` of `given`, each choice having passed the parser that `command` has for it."""
    labels = [text.partition("=")[0].strip() for text in split_names(given["methods"])]
    options = dict(given["options"] or {})
    for key, value in options.items():
        parameter = _parameter_of(key, labels, command)
        if parameter is None or parameter.callback is None or value == "":
            continue
        texts = value if isinstance(value, list) and parameter.multiple else [value]
        # A job may hold a list or a table as the engine takes it.
        if all(isinstance(text, str) for text in texts):
            typed = texts if parameter.multiple else value
            try:
                options[key] = parameter.callback(click.get_current_context(), parameter, typed)
            except click.BadParameter as error:
                raise UsageError(f"In {key}: {error.message}") from None
    return options or None
