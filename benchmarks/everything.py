"""Times every method and command on shapes that nobody tuned for: python benchmarks/everything.py
[PATTERN] [SIZE...]

Each job runs in a new process, first cold, as a command, and then warm, from Python. It records
seconds and the process's peak memory. PATTERN selects jobs by name, and the sizes are small, usual
and tenfold.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

# Respondents. The frame has twenty times as many rows.
SIZES = {"small": 500, "usual": 5_000, "tenfold": 50_000}
LIMIT = 600
ON = "sex,educ,region,race"
BASE = f"sample.parquet -p frame.parquet --on {ON}"
MIXED = f"{BASE},age,income"
METHODS = {
    BASE: ["none", "rake", "poststratify --unsampled drop", "multilevel", "mrp", "mrp-margins"],
    MIXED: [
        "calibrate",
        "kernel",
        "gp",
        "lasso-rake",
        "logit",
        "bart-rake",
        "propensity",
        "sklearn",
        "doubly-robust",
        "bart",
        "sbart",
        "bart-p",
        "sbart-p",
    ],
}
COVARIATES = ",".join(f"x{number}" for number in range(200))
OUTCOMES = ",".join(f"q{number}" for number in range(100))
WIDE = f"wide.parquet -p wide_frame.parquet --on {COVARIATES}"
SURVEY = (
    "sample.parquet -p survey.parquet --population-weight w --population-cluster area1000 --on "
    f"{ON}"
)
JOBS = {
    **{
        f"method {m.split()[0]}": f"estimate {job} -y y -m {m}"
        for job, methods in METHODS.items()
        for m in methods
    },
    "method bart, 0/1 outcome": f"estimate {MIXED} -y yes -m bart",
    "method auto, 0/1 outcome": f"estimate {MIXED} -y yes -m auto",
    "method auto": f"estimate {MIXED} -y y -m auto",
    "method blend": f"estimate {SURVEY} -y y -m blend",
    "method mrp, design": f"estimate {BASE} -y yes -m mrp --base-weight w --cluster area1000",
    "method mrp, waves": f"estimate {BASE} -y yes -m mrp --wave wave --set model=~rw(wave)",
    "method mrp, extended": f"estimate {BASE} -y q0 -m mrp --set extend=q1 --multiply-by yes",
    "command seats": f"seats {BASE} -y q0 --by area10",
    "command sensitivity": f"sensitivity {BASE} -y y,yes",
    "command sensitivity, trait": f"sensitivity {BASE} -y y --trait yes",
    "command predict": f"predict {MIXED} -y y -m gp -o out.parquet",
    "command test": f"test {BASE} -y q0,y --by region",
    "command survival": f"survival {BASE} --time age --event yes --by sex",
    "command regress, cox": f"regress {BASE} --formula Surv(age,yes)~educ+y --family cox",
    "command estimate, waves": f"estimate {BASE} -y q0 --wave wave --contrast change",
    "command estimate, saved": f"estimate {BASE} -y y --save-fit out.fit",
    "command compare, folds": f"compare {BASE} -y yes -m mrp,gp --cross-validate respondent",
    "command weight": f"weight {BASE} -o out.csv",
    "command weight, replicates": f"weight {BASE} --variance bootstrap -o out.parquet",
    "command regress": f"regress {BASE} --formula yes~age+educ --family binomial",
    "command check": f"check {BASE}",
    "command count": f"count -p frame.parquet --on {ON} --cells",
    "command compare": f"compare {BASE} -y y -m rake,logit,mrp",
    "command simulate": f"simulate -p frame.parquet --on {ON} -y y -m rake --samples 4 --workers 1",
    "command report": f"estimate {BASE} -y y,yes --by region --report out.html",
    "command run": "run job.toml",
    "command methods": "methods",
    "command within": f"weight {BASE} --within area10 --unsampled drop -o out.csv",
    "population margins": "estimate sample.parquet --margins margins.csv -y y",
    "population survey": f"estimate {SURVEY} -y y,yes --by region",
    "population survey, crosstab": f"crosstab {SURVEY} -y y,q0 --by educ:region",
    "population survey, logit": f"estimate {SURVEY} -y y -m logit",
    "population survey, bootstrap": f"estimate {SURVEY} -y y --variance bootstrap",
    "shape skewed levels": f"estimate {BASE},skewed -y y --merge-below 5",
    "shape 3,000 levels": f"estimate {BASE},area3000 -y y --unsampled drop",
    "shape 3,000 levels, mrp": f"estimate {BASE},area3000 -y yes -m mrp",
    "shape 200 covariates, calibrate": f"estimate {WIDE} -y y -m calibrate",
    "shape 200 covariates, bart": f"estimate {WIDE} -y y -m bart",
    "shape 100 outcomes": f"crosstab {BASE} -y {OUTCOMES} --by {ON} -o out.xlsx",
    "shape 1,000 domains": f"estimate {BASE} -y y,yes,q0 --by area1000",
    "shape 1,000 domains, bootstrap": (
        f"estimate {BASE} -y y,yes,q0 --by area1000 --variance bootstrap"
    ),
    "shape 1,000 domains, logit": f"estimate {BASE} -y y,yes,q0 --by area1000 -m logit",
    "shape 1,000 domains, bart": f"estimate {BASE} -y y --by area1000 -m bart",
    "shape heavy selection": (
        f"estimate heavy.parquet -p frame.parquet --on {ON} -y y --unsampled drop"
    ),
    "input CSV": f"weight sample.csv -p frame.csv --on {ON} -o out.csv",
    "input Excel": f"weight sample.xlsx -p frame.parquet --on {ON} -o out.xlsx",
    "input SPSS": f"weight sample.sav -p frame.parquet --on {ON} -o out.sav",
}
RUNNER = """
import contextlib, json, os, sys, time
times = [time.perf_counter()]
with open(os.devnull, "w") as null, contextlib.redirect_stdout(null):
    from evenhand.cli.main import main
    for _ in range(2):
        status = main(sys.argv[1:], standalone_mode=False)
        times.append(time.perf_counter())
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
print(json.dumps([times[1] - times[0], times[2] - times[1], peak, status]))
"""


def write_inputs(folder: Path, respondents: int):
    import evenhand as eh

    random = np.random.default_rng(1)
    units = 20 * respondents
    sizes = {
        "sex": 2,
        "educ": 5,
        "region": 9,
        "race": 4,
        "area10": 10,
        "area1000": 1000,
        "area3000": 3000,
    }
    codes = {name: random.integers(0, size, units) for name, size in sizes.items()}
    codes["skewed"] = random.zipf(1.5, units).clip(max=200)
    age = random.integers(18, 90, units)
    income = random.lognormal(10, 1, units).round()
    trait = 0.3 * codes["educ"] + 0.4 * codes["sex"] + (age - 50) / 40
    frame = pl.DataFrame(
        {name: "level " + pl.Series(code).cast(pl.String) for name, code in codes.items()},
    )
    frame = frame.with_columns(age=age, income=income, y=trait + random.standard_normal(units))
    answers = {
        f"q{n}": "answer " + pl.Series(random.integers(0, 4, respondents)).cast(pl.String)
        for n in range(100)
    }
    for name, strength in (("heavy", 2.5), ("sample", 0.5)):
        drawn = np.argpartition(
            random.exponential(size=units) * np.exp(-strength * trait),
            respondents,
        )[:respondents]
        sample = frame[drawn].with_columns(yes=pl.col("y") > 1, **answers)
        sample = sample.with_columns(
            w=random.gamma(4, size=respondents),
            wave=random.integers(1, 5, respondents),
        )
        sample.write_parquet(folder / f"{name}.parquet")
    frame.write_parquet(folder / "frame.parquet")
    frame.write_csv(folder / "frame.csv")
    frame.head(2 * respondents).with_columns(w=10.0).write_parquet(folder / "survey.parquet")
    eh.count(frame, ON, output=folder / "margins.csv")
    job = ["version = 1", 'command = "weight"', 'sample = "sample.csv"', 'margins = "margins.csv"']
    (folder / "job.toml").write_text("\n".join(job))
    saver = eh.adjust(sample, method="none")
    for suffix in ("csv", "xlsx", "sav"):
        saver.save(sample[:, :20], folder / f"sample.{suffix}")
    wide = pl.DataFrame(random.standard_normal((4 * respondents, 200)), COVARIATES.split(","))
    wide.write_parquet(folder / "wide_frame.parquet")
    wide = wide.with_columns(
        y=pl.col("x0") + pl.col("x1") ** 2 + random.standard_normal(wide.height),
    )
    wide.top_k(respondents, by=pl.col("x0") / 2 + random.logistic(size=wide.height)).write_parquet(
        folder / "wide.parquet",
    )


def measure(folder: Path, command: str) -> str:
    try:
        done = subprocess.run(
            [sys.executable, "-c", RUNNER, *command.split()],
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=LIMIT,
        )
    except subprocess.TimeoutExpired:
        return f"over {LIMIT} s"
    cold, warm, peak, status = json.loads(done.stdout) if done.returncode == 0 else (0, 0, 0, 1)
    return (
        f"failed: {done.stderr.splitlines()[-1][:200]}"
        if status
        else f"{cold:.1f} / {warm:.2f} s, {peak:.0f} MB"
    )


if __name__ == "__main__":
    pattern = "".join(sys.argv[1:2])
    sizes = sys.argv[2:] or list(SIZES)
    with tempfile.TemporaryDirectory() as scratch:
        for size in sizes:
            Path(scratch, size).mkdir()
            write_inputs(Path(scratch, size), SIZES[size])
        print(
            "| Job: cold / warm, peak |",
            " | ".join(f"{SIZES[size]:,} respondents" for size in sizes),
            "|",
        )
        print("|---" * (1 + len(sizes)) + "|")
        for name, command in JOBS.items():
            if re.search(pattern, name):
                print(
                    f"| {name} |",
                    " | ".join(measure(Path(scratch, size), command) for size in sizes),
                    "|",
                    flush=True,
                )
