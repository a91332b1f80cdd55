"""A command's help: an example, and then its options under their purposes."""

from collections import defaultdict
from fnmatch import fnmatchcase

import click

from evenhand.fits.reporting.cover import Cover

_OWN = "What to work out"
# An option stands under the first heading that names it, in the order of these names.
# One that none names is the command's own, and comes first.
_PURPOSES = {
    "The population": "population margins* population_table population_query population_count "
    "population_where population_size population_rows",
    "The adjustment": "on method methods options bounds trim within* merge_below unmatched "
    "unsampled impute* household*",
    "Trackers": "wave wave_order rolling",
    "Questions": "question multi multi_delimiter net lead mean",
    "Reading the sample": "sample_* header_rows encoding define id link imputation_id",
    "Reading variables": "categorical numeric cut recode level_order keep_* match_by",
    "The sample's design": "base_weight strata cluster fpc lonely replicate_*",
    "A reference survey as the population": "population_weight population_*",
    "Errors and intervals": "variance replicates confidence small_base benchmark seed",
    "Output": "output* save_weights format replace diagnostics",
    "The report": " ".join(["report", "charts", *Cover.declared()]),
    "Saved fits and jobs": "save_* join refit_population",
    "Help": "*help",
}

_TARGETS = "poll.sav --margins targets.csv"
EXAMPLES = {
    "weight": f"{_TARGETS} --trim 0.3,4 -o weighted.sav",
    "estimate": f"{_TARGETS} --wave wave -y vote --by gender",
    "crosstab": f"{_TARGETS} --wave wave -y vote,approval -o tables.xlsx",
    "regress": "cohort.csv -p census.csv --on sex,education --formula 'systolic ~ age + sex'",
    "test": "cohort.csv -p census.csv --on sex,education -y smoker --by race",
    "survival": "cohort.csv -p census.csv --on sex,education --time years --event died",
    "seats": "cohort.csv -p census.csv --on sex,race -y smoker --by education",
    "predict": "cohort.csv -p census.csv --on sex,race,age -m bart -y smoker -o scores.parquet",
    "sensitivity": "cohort.csv -p census.csv --on sex,race,education -y systolic --threshold 120",
    "check": "cohort.csv -p census.csv --on sex,age --cut age=q5 -y systolic",
    "compare": "cohort.csv -p census.csv --on sex,education -y systolic -m rake,poststratify",
    "simulate": "-p census.csv --on sex,education -y systolic -m rake,none --samples 20",
    "count": "-p census.csv --on sex,education -o margins.csv",
    "run": "weekly.toml",
    "methods": "rake",
}


class Explained(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            # On one line however long, so that it can be copied.
            formatter.write(f"  evenhand {self.name} {EXAMPLES[str(self.name)]}\n")
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                heading, place = _purpose(str(parameter.name))
                sections[heading].append((place, record))
        for heading in filter(sections.__contains__, (_OWN, *_PURPOSES)):
            in_order = sorted(sections[heading], key=lambda entry: entry[0])
            with formatter.section(heading):
                formatter.write_dl([record for _, record in in_order])


def _purpose(name: str) -> tuple[str, int]:
    for heading, patterns in _PURPOSES.items():
        for place, pattern in enumerate(patterns.split()):
            if fnmatchcase(name, pattern):
                return heading, place
    return _OWN, 0
