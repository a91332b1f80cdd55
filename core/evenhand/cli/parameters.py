"""Options that several commands share."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import click

from evenhand.fits.reporting.cover import Cover
from evenhand.inference.regression.families import FAMILIES
from evenhand.options import Options
from evenhand.report.chart import charts_folder
from evenhand.spec.names import split_terms
from evenhand.spec.settings import VARIANCES, Settings
from evenhand.spec.variables import split_names
from evenhand.tables.storage import page_path

type Decorator[F] = Callable[[F], F]


def together[F: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Decorator[F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def setting(
    name: str,
    metavar: str | None = None,
    of: type[Options] = Settings,
    **details: Any,
) -> Decorator[Any]:
    """An option that stands for a declared field, which validates it and holds its help."""
    declared = of.declared()[name]
    default = f"  [default: {declared.default}]" if declared.default not in (None, (), {}) else ""
    metavar = metavar or "|".join(declared.choices)
    return click.option(
        f"--{name.replace('_', '-')}",
        metavar=metavar,
        help=declared.help + default,
        **details,
    )


def names(
    _context: click.Context,
    _parameter: click.Parameter,
    lists: Sequence[str],
) -> list[str] | None:
    return [name for text in lists for name in split_names(text)] or None


def terms(
    _context: click.Context,
    _parameter: click.Parameter,
    lists: Sequence[str],
) -> list[str] | None:
    return [term for text in lists for term in split_terms(text)] or None


def pairs(
    _context: click.Context,
    parameter: click.Parameter,
    texts: Sequence[str],
) -> dict[str, str] | None:
    found: dict[str, str] = {}
    for text in texts:
        # The = of a level such as <=50K does not part the two sides.
        sides = re.split(r"(?<![<>\\])=", text, maxsplit=1)
        if len(sides) < 2:
            raise click.BadParameter(f"{text!r} is not of the form {parameter.metavar}.")
        key, value = (side.replace("\\=", "=").strip() for side in sides)
        if found.setdefault(key, value) != value:
            raise click.BadParameter(f"{key} is given both {found[key]!r} and {value!r}. Keep one.")
    return found or None


def recodes(
    context: click.Context,
    parameter: click.Parameter,
    texts: Sequence[str],
) -> dict[str, Any] | None:
    rules: dict[str, dict[str, str]] = {}
    for left, new in (pairs(context, parameter, texts) or {}).items():
        if ":" not in left:
            raise click.BadParameter(f"'{left}={new}' is not of the form {parameter.metavar}.")
        variable, _, old = left.partition(":")
        rules.setdefault(variable.strip(), {})[old] = new
    return rules or None


def shares(
    context: click.Context,
    parameter: click.Parameter,
    texts: Sequence[str],
) -> dict[str, str] | None:
    listed = [pair.rstrip("% ") for text in texts for pair in text.split(",")]
    return pairs(context, parameter, listed)


def tables(
    _context: click.Context,
    _parameter: click.Parameter,
    texts: Sequence[str],
) -> list[dict[str, Any]] | None:
    found = []
    for text in texts:
        outcome, *parts = re.split(r";\s*(\w+|multiply-by)\s*=", text)
        names = [name.replace("-", "_") for name in parts[::2]]
        details = dict(zip(names, map(str.strip, parts[1::2]), strict=True))
        if 2 * len(details) < len(parts):
            raise click.BadParameter(f"{text!r} says something twice. Keep one.")
        found.append({"outcome": outcome.strip(), **details})
    return found or None


def page(_context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
    """Checked now, since the fit may be long."""
    return name and str(page_path(name))


def interval(
    _context: click.Context,
    _parameter: click.Parameter,
    text: str | None,
) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of numbers, such as 0.5,2.") from None


def replicate_weights(prefix: str, whose: str) -> Decorator[Any]:
    return together(
        click.option(
            f"--{prefix}replicate-weights",
            metavar="COLUMNS",
            help=f"{whose} own replicate weights: a list, a pattern such as 'w*', or none.",
        ),
        click.option(
            f"--{prefix}replicate-type",
            metavar="brr|fay:0.3|jk1|sdr|bootstrap",
            help="How they were made.",
        ),
        click.option(
            f"--{prefix}replicate-scales",
            metavar="FILE",
            help="Their scales, as weight writes them, in place of a type.",
        ),
    )


table_population: Decorator[Any] = together(
    click.option(
        "-p",
        "--population",
        metavar="SOURCE",
        help="The population: a file or a database URL.",
    ),
    click.option(
        "--population-table",
        metavar="NAME",
        help="Its table in a database, or its sheet.",
    ),
    click.option(
        "--population-query",
        metavar="SQL",
        help="A SELECT that gives it, in a database.",
    ),
    click.option(
        "--population-count",
        metavar="COLUMN",
        help="Its rows are cells with these counts.",
    ),
    click.option(
        "--population-weight",
        metavar="COLUMN",
        help="It is a reference survey with these weights.",
    ),
    click.option("--population-strata", metavar="COLUMN", help="The reference survey's strata."),
    click.option("--population-cluster", metavar="COLUMN", help="The reference survey's clusters."),
    replicate_weights("population-", "The reference survey's"),
    setting("population_where", "SQL"),
    setting("population_size", "N"),
    setting("population_rows", "N|all"),
    setting("encoding", "NAME"),
)

variables: Decorator[Any] = together(
    click.option(
        "--on",
        metavar="VARS",
        multiple=True,
        callback=names,
        help="Variables, with a:b for a cross.",
    ),
    setting("categorical", "VARS", multiple=True, callback=names),
    setting("numeric", "VARS", multiple=True, callback=names),
    setting("cut", "VAR=EDGES", multiple=True, callback=pairs),
    setting("recode", "VAR:OLD=NEW", multiple=True, callback=recodes),
    setting("keep_codes", "VARS", multiple=True, callback=names),
)

levels: Decorator[Any] = together(
    setting("level_order", "VAR=FIRST,SECOND,...", multiple=True, callback=pairs),
    setting("keep_blanks", "VARS", multiple=True, callback=names),
)

sides: Decorator[Any] = together(
    click.argument("sample"),
    table_population,
    click.option(
        "--margins",
        metavar="FILE",
        help="The population's margins, in place of a table or beside it.",
    ),
    click.option(
        "--margins-table",
        metavar="NAME",
        help="Their sheet, or their table in a database.",
    ),
    variables,
    levels,
    setting("match_by"),
    setting("merge_below", "N"),
    setting("within", "VAR"),
    setting("within_shares", "GROUP=SHARE,...", multiple=True, callback=shares),
    setting("wave", "COLUMN"),
    setting("wave_order", "FIRST,SECOND,..."),
    setting("bounds", "LOW,HIGH", callback=interval),
    setting("trim", "LOW,HIGH"),
    setting("impute", "VARS|all", multiple=True, callback=names),
    setting("impute_from", "VARS", multiple=True, callback=names),
    click.option(
        "--imputation-id",
        metavar="COLUMN",
        help="The sample is stacked imputations, which this column numbers.",
    ),
    setting("unmatched"),
    setting("unsampled"),
    click.option(
        "--sample-table",
        metavar="NAME",
        help="The sample's table in a database, or its sheet.",
    ),
    click.option(
        "--sample-query",
        metavar="SQL",
        help="A SELECT that gives the sample, in a database.",
    ),
    setting("sample_where", "SQL"),
    setting("define", "NAME=SQL", multiple=True, callback=pairs),
    click.option(
        "--header-rows",
        type=int,
        metavar="N",
        help="The rows of the sample's header; found if unset.",
    ),
    click.option("--base-weight", metavar="COLUMN", help="The sample's design weights."),
    click.option("--strata", metavar="COLUMN", help="The sample's strata."),
    click.option("--cluster", metavar="COLUMNS", help="The sample's clusters, stage by stage."),
    click.option(
        "--fpc",
        metavar="COLUMNS",
        help="The population's size or the sampling fraction, stage by stage.",
    ),
    setting("lonely"),
    replicate_weights("", "The sample's"),
    click.option("--household", metavar="COLUMN", help="Give each household one weight."),
    setting("household_margins", "FILE"),
    click.option(
        "--id",
        metavar="COLUMN",
        help="A column that labels rows, and finds them in --output-table.",
    ),
    click.option(
        "--link",
        metavar="KEY",
        help="The respondents are in the population's frame under this key.",
    ),
    setting("variance", "|".join(VARIANCES)),
    setting("replicates", "N"),
    setting("seed", "N"),
)


def adjusting(usual: str) -> Decorator[Any]:
    """`usual` is the command's method where none is named."""
    return together(
        sides,
        click.option(
            "-m",
            "--method",
            default=usual,
            show_default=True,
            metavar="NAME",
            help="See evenhand methods.",
        ),
        click.option(
            "--set",
            "options",
            metavar="OPTION=VALUE",
            multiple=True,
            callback=pairs,
            help="A method's option.",
        ),
    )


adjustment: Decorator[Any] = adjusting("rake")

diagnostics: Decorator[Any] = click.option(
    "--diagnostics",
    is_flag=True,
    help="Also show the tables of the diagnostics.",
)

groups: Decorator[Any] = click.option(
    "--by",
    metavar="VARS",
    multiple=True,
    callback=names,
    help="Estimate in each group.",
)

estimands: Decorator[Any] = together(
    click.option(
        "--contrast",
        type=click.Choice(["difference", "change"]),
        help="Take each pair of groups, or each wave less the one before, in place of means.",
    ),
    click.option("--formula", help="Take a regression's coefficients, in place of -y."),
    click.option(
        "--family", type=click.Choice(list(FAMILIES)), default="gaussian", help="Its family."
    ),
    click.option(
        "--terms",
        metavar="TERMS",
        multiple=True,
        callback=terms,
        help="Only these of its terms.",
    ),
)

report: Decorator[Any] = click.option(
    "--report",
    metavar="FILE",
    callback=page,
    help="Also write a self-contained HTML report.",
)

save_weights: Decorator[Any] = click.option(
    "--save-weights",
    metavar="FILE",
    help="Also write the sample with its weights, as weight does.",
)

charts: Decorator[Any] = click.option(
    "--charts",
    metavar="FOLDER",
    callback=lambda _context, _parameter, name: name and str(charts_folder(name)),
    help="Also save the report's charts there, as SVG files.",
)

reporting: Decorator[Any] = together(
    report,
    setting("title", "TEXT", Cover),
    setting("field_dates", "TEXT", Cover),
    setting("date_column", "COLUMN", Cover),
    setting("sponsor", "TEXT", Cover),
    setting("conducted_by", "TEXT", Cover),
    setting("universe", "TEXT", Cover),
    setting("sampling", of=Cover),
    setting("fieldwork", "TEXT", Cover),
    setting("targets_source", "TEXT", Cover),
    charts,
)

multiply_by: Decorator[Any] = setting("multiply_by", "COLUMN")

subpopulation: Decorator[Any] = together(setting("where", "SQL"), multiply_by, setting("blanks"))

questions: Decorator[Any] = together(
    setting("question", "VAR=TEXT", multiple=True, callback=pairs),
    setting("multi", "NAME=PATTERN", multiple=True, callback=pairs),
    setting("multi_delimiter", "NAME=SIGN", multiple=True, callback=pairs),
    setting("net", "VAR:NAME=LEVEL+LEVEL", multiple=True, callback=recodes),
    setting("lead", "VAR:NAME=LEVEL-LEVEL", multiple=True, callback=recodes),
    setting("mean", "VAR=LEVELS", multiple=True, callback=pairs),
)

standardize: Decorator[Any] = setting("standardize", "MARGINS")

inference: Decorator[Any] = together(
    subpopulation,
    setting("confidence", "LEVEL"),
    setting("small_base", "N"),
    setting("rolling", "N"),
    setting("benchmark", "OUTCOME=VALUE", multiple=True, callback=pairs),
)


def groupings(*, required: bool) -> Decorator[Any]:
    details: dict[str, Any] = {"multiple": True, "required": required, "callback": names}
    return click.option("--by", metavar="VARS", help="Groupings, each by itself.", **details)


def outcomes(*, required: bool = True) -> Decorator[Any]:
    details: dict[str, Any] = {"multiple": True, "required": required, "callback": names}
    return click.option("-y", "--outcome", metavar="VARS", help="What to estimate.", **details)


results: Decorator[Any] = together(
    click.option(
        "--format",
        type=click.Choice(["table", "csv", "json"]),
        help="For standard output.",
    ),
    click.option(
        "-o",
        "--output",
        metavar="FILE",
        help="Write to a file (csv, json, parquet, xlsx, sav, dta) or a database.",
    ),
    click.option("--output-table", metavar="NAME", help="The table to write, in a database."),
    click.option(
        "--replace",
        is_flag=True,
        help="Overwrite that table, or with --id the weights in it.",
    ),
)
