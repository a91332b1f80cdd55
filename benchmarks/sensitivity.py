"""Hides a variable that drives selection: python benchmarks/sensitivity.py FOLDER [METHOD]

The folder is that of accuracy.py. In each sample the hidden variable is the one that explains most
of the weights. A fit that fails counts as a miss.
"""

import json
import sys
import time
from pathlib import Path

import polars as pl

import evenhand as eh


def trial(sample, population, case, method):
    def adjust(on):
        numeric = [name for name in case["numeric"] if name in on]
        categorical = [name for name in case["categorical"] if name in on]
        return eh.adjust(sample, population, on, method, numeric=numeric, categorical=categorical)

    on = case["numeric"] + case["categorical"]
    start = time.perf_counter()
    full = adjust(on)
    full.estimate(case["outcomes"])
    fitted = time.perf_counter()
    table = full.sensitivity(case["outcomes"])
    fits = (time.perf_counter() - fitted) / (fitted - start) / len(on)
    hidden = table.drop_nulls("r_squared").sort("r_squared")["variable"].last()
    blind = adjust([name for name in on if name != hidden])
    bounds = blind.sensitivity(case["outcomes"])
    for row in table.filter(variable=hidden).iter_rows(named=True):
        outcome = row["outcome"]
        strength = row["r_squared"], row["correlation"]
        bound = bounds.filter(outcome=outcome)["shift"].abs().max()
        truth = population[outcome].mean()
        yield {
            "outcome": outcome,
            "bias": row["shift"],
            "formula": -blind.sensitivity(outcome, strength=strength)["shift"].item(),
            "bias_within_bound": abs(row["shift"]) <= bound,
            "truth_within_bound": abs(row["estimate"] - truth) <= bound,
            "truth_in_interval": row["lower"] <= truth <= row["upper"],
            "truth_in_widened": row["lower"] - bound <= truth <= row["upper"] + bound,
            "fits_a_variable": fits,
        }


def study(folder: Path, method: str) -> None:
    rows = []
    failed = 0
    for name, case in json.loads((folder / "cases.json").read_text()).items():
        population = pl.read_parquet(folder / f"{name}.parquet")
        for drawn in pl.read_parquet(folder / f"{name}.samples.parquet").partition_by("sample"):
            sample = population.join(drawn.select("id"), on="id", maintain_order="left")
            try:
                rows += list(trial(sample, population, case, method))
            except eh.EvenhandError as error:
                print(f"  {name}: {error.faults[0].message}")
                failed += len(case["outcomes"])
    table = pl.DataFrame(rows)
    miss = (pl.col("formula") / pl.col("bias") - 1).abs()
    print(f"{method}: {table.height} estimates, {failed} failed")
    print(f"The formula is off by {table.select(miss.mean()).item():.1%} on average, and", end=" ")
    print(f"{table.select(miss.max()).item():.1%} at worst")
    for name in table.select(pl.selectors.boolean()).columns:
        print(f"{name}: {table[name].sum() / (table.height + failed):.1%}")
    print(f"Time: {table['fits_a_variable'].median():.2f} of a fit for each variable")


if __name__ == "__main__":
    study(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "kernel")
