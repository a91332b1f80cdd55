"""A 10,000,000-row population in a Parquet file, and a biased sample from it."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

ROWS = 10_000_000
CATEGORIES = {"sex": 2, "education": 5, "region": 12, "race": 5, "tenure": 3, "work": 6}


@contextlib.contextmanager
def large_job(respondents: int, parts: int = 1):
    """The arguments of a command that adjusts the sample to a frame of this many such files."""
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        frame = Path(folder, "frame" if parts > 1 else "frame.parquet")
        files = [frame / f"{part}.parquet" for part in range(parts)] if parts > 1 else [frame]
        files[0].parent.mkdir(exist_ok=True)
        sample = pl.concat(write_part(file, respondents // parts, random) for file in files)
        sample.write_parquet(Path(folder, "sample.parquet"))
        on = ",".join([*CATEGORIES, "age", "density"])
        yield [Path(folder, "sample.parquet"), "-p", frame, "--on", on]


def write_part(file: Path, respondents: int, random: np.random.Generator) -> pl.DataFrame:
    """Gives its respondents."""
    codes = {
        name: random.integers(0, size, ROWS, dtype=np.int8) for name, size in CATEGORIES.items()
    }
    age = random.integers(18, 90, ROWS)
    density = random.lognormal(6, 1, ROWS).round()
    frame = pl.DataFrame(
        {
            name: pl.Series([f"{name} {code}" for code in range(12)]).gather(codes[name])
            for name in codes
        },
    )
    frame = frame.with_columns(age=age, density=density)
    trait = (
        0.3 * codes["education"]
        + 0.4 * codes["sex"] * (codes["tenure"] == 0)
        - ((age - 55) / 30) ** 2
    )
    chosen = np.argpartition(random.exponential(size=ROWS) * np.exp(-trait), respondents)[
        :respondents
    ]
    latent = trait[chosen] + random.standard_normal(respondents)
    frame.write_parquet(file)
    return frame[chosen].with_columns(income=50 + 10 * latent, insured=latent > 0)
