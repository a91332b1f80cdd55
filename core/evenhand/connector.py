"""What a connector needs besides the contract, if it answers a table's questions itself."""

from evenhand.report.workbooks import write_workbook
from evenhand.tables.batches import Batches
from evenhand.tables.connector import Distributed, NewColumns, holds_scales, is_weight_column
from evenhand.tables.factors import Factor, factorize_all
from evenhand.tables.labels import Labels
from evenhand.tables.numbers import (
    DECORATION,
    MINUS,
    MISSING,
    NUMBER,
    DecimalMark,
    evident_mark,
    quantiles_of,
    whole_if_possible,
)
from evenhand.tables.passwords import secrets_of, without_password
from evenhand.tables.plain_numbers import with_numbers
from evenhand.tables.table import Band, Draw, Drawn, Key, Measure, Number, TextFormat
from evenhand.tables.times import spell_times

__all__ = [
    "DECORATION",
    "MINUS",
    "MISSING",
    "NUMBER",
    "Band",
    "Batches",
    "DecimalMark",
    "Distributed",
    "Draw",
    "Drawn",
    "Factor",
    "Key",
    "Labels",
    "Measure",
    "NewColumns",
    "Number",
    "TextFormat",
    "evident_mark",
    "factorize_all",
    "holds_scales",
    "is_weight_column",
    "quantiles_of",
    "secrets_of",
    "spell_times",
    "whole_if_possible",
    "with_numbers",
    "without_password",
    "write_workbook",
]
