"""Large tables that stay in their engine: python benchmarks/warehouse.py [raking] [subsample]"""

import os
import statistics
import sys
from pathlib import Path

import adbc_driver_postgresql.dbapi as postgres
import numpy as np
import polars as pl

import evenhand as eh
from frames import CATEGORIES, large_job
from harness import EVENHAND, cost, main, report, run, seconds

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import servers

COLUMNS = ", ".join(CATEGORIES)
BY_HAND = {
    "GROUPING SETS": f"SELECT {COLUMNS}, COUNT(*) FROM people GROUP BY GROUPING SETS ({COLUMNS})",
    "UNION ALL": " UNION ALL ".join(
        f"SELECT '{name}', {name}, COUNT(*) FROM people GROUP BY 2" for name in CATEGORIES
    ),
}


def query(url, sql):
    with postgres.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchall()


def raking():
    """Against 5,000,000 rows in PostgreSQL, beside hand-written queries."""
    with servers.postgres() as url:
        drawn = ", ".join(
            f"'{name} ' || floor(random() * {size}) AS {name}" for name, size in CATEGORIES.items()
        )
        query(url, f"CREATE TABLE people AS SELECT {drawn} FROM generate_series(1, 5000000)")
        query(url, "VACUUM ANALYZE people")
        sample = pl.DataFrame(
            query(url, "SELECT * FROM people LIMIT 5000"),
            list(CATEGORIES),
            orient="row",
        )
        counted = pl.DataFrame(
            query(url, BY_HAND["UNION ALL"]),
            ["variable", "level", "count"],
            orient="row",
        )

        def ours():
            return eh.adjust(sample, eh.Population(url, table="people"), list(CATEGORIES)).weights

        def by_hand(sql):
            query(url, sql)
            return eh.adjust(sample, eh.Margins(counted)).weights

        assert np.allclose(ours(), by_hand(BY_HAND["UNION ALL"]))
        works = [ours, *(lambda sql=sql: by_hand(sql) for sql in BY_HAND.values())]
        mine, *theirs = map(
            statistics.median,
            zip(*([seconds(work) for work in works] for _ in range(9)), strict=True),
        )
        for form, elapsed in zip(BY_HAND, theirs, strict=True):
            report("Raking against PostgreSQL", mine, f"{form} and the fit", elapsed, 1 / 1.2)


def subsample():
    """Whole commands against 50,000,000 rows of Parquet, beside a rake."""
    with large_job(respondents=2_000, parts=5) as job:
        estimate = [EVENHAND, "estimate", *job, "-y", "income", "-m"]
        commands = {
            "rake": [
                *estimate,
                "rake",
                "--cut",
                "age=30,45,60,75",
                "--cut",
                "density=150,400,1000",
            ],
            "kernel": [*estimate, "kernel"],
            "auto": [*estimate, "auto"],
        }
        # A small job compiles first.
        run(EVENHAND, "estimate", job[0], "-p", job[0], *job[3:], "-y", "income", "-m", "auto")
        costs = {method: usage_of(*command) for method, command in commands.items()}
    for method, (elapsed, processor, megabytes) in costs.items():
        print(f"{method}: {elapsed:.1f} s, {processor:.1f} s of CPU, {megabytes:.0f} MB")
    for method in ("kernel", "auto"):
        report(f"{method} on 50,000,000 rows", costs[method][0], "rake", costs["rake"][0], 1 / 5)


def usage_of(*command):
    """Seconds, seconds of CPU and peak megabytes."""
    before = os.times()
    elapsed, megabytes = cost(*command)
    after = os.times()
    user = after.children_user - before.children_user
    return elapsed, user + after.children_system - before.children_system, megabytes


if __name__ == "__main__":
    main({"raking": raking, "subsample": subsample})
