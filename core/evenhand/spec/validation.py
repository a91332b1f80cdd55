"""How a model is to be cross-validated."""

from evenhand.options import Options, option

BY_RESPONDENT = "respondent"


class Validation(Options):
    cross_validate: str = option(
        BY_RESPONDENT,
        "Score each model on respondents whom it has not seen, or on whole levels of this column.",
    )
    folds: int = option(10, "How many times each model is fitted for that.", ge=2)

    @classmethod
    def of(cls, held_out: str, folds: int | None) -> Validation:
        given = {"cross_validate": held_out} | ({} if folds is None else {"folds": folds})
        return cls.parse(given, owner="cross-validation")

    @property
    def area(self) -> str | None:
        return None if self.cross_validate == BY_RESPONDENT else self.cross_validate
