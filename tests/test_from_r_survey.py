"""Both sides of each row of docs/from-r-survey.md are run, and agree unless the row says not."""

import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from places import ROOT
from servers import absent

PAGE = (ROOT / "docs" / "from-r-survey.md").read_text()
ROWS = re.findall(r"^\| `(.*?)` \| `(.*?)` \|(.*)\|$", PAGE, re.MULTILINE)
TABLES = ["apipop", "apistrat", "apiclus1", "apiclus2", "replicated"]

# A design is judged by a mean under it, and a test by its p-value.
PRELUDE = """
library(survey)
data(api)
jackknife <- as.svrepdesign(svydesign(~dnum, weights=~pw, data=apiclus1), "JK1")
replicated <- cbind(apiclus1, rep=weights(jackknife, "analysis"))
names(replicated) <- sub("rep.", "rep", names(replicated), fixed=TRUE)
save <- function(name) write.csv(get(name), paste0(name, ".csv"), row.names=FALSE, na="")
figures <- function(x) {
  if (inherits(x, c("survey.design", "svyrep.design"))) x <- svymean(~api00, x)
  if (inherits(x, "htest")) return(x$p.value)
  if (inherits(x, "regTermTest")) return(x$p)
  c(coef(x), SE(x))
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has R's data, and R's figures for each row."""
    loads = ["Rscript", "-e", "library(survey)"]
    if not shutil.which("Rscript") or subprocess.run(loads, capture_output=True).returncode:
        absent("R's survey package")
    folder = tmp_path_factory.mktemp("survey")
    lines = [PRELUDE, f"d <- {ROWS[0][0]}", *(f'save("{name}")' for name in TABLES)]
    for number, (call, _, _) in enumerate(ROWS):
        lines.append(f'writeLines(format(figures({{{call}}}), digits=15), "{number}.txt")')
    (folder / "rows.R").write_text("\n".join(lines))
    subprocess.run(["Rscript", "rows.R"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def names(folder):
    names = {name: pl.read_csv(folder / f"{name}.csv", infer_schema_length=None) for name in TABLES}
    names["eh"] = eh
    names["fit"] = eval(ROWS[0][1], names)
    names["sample"] = eval(re.search(r"eh\.Sample\(.*?\)", ROWS[0][1])[0], names)
    return names


def figures(result):
    table = result.estimate("api00") if isinstance(result, eh.Fit) else result
    if "estimate" not in table.columns:
        return {"p-values": table["p_value"].to_numpy()}
    return {"estimates": table["estimate"].to_numpy(), "errors": table["se"].to_numpy()}


@pytest.mark.slow
@pytest.mark.parametrize("number", range(len(ROWS)), ids=[row[0][:24] for row in ROWS])
def test_a_row_agrees_with_r_unless_it_says_what_differs(number, folder, names):
    _, call, remark = ROWS[number]
    ours = figures(eval(call, names))
    theirs = np.loadtxt(folder / f"{number}.txt").reshape(len(ours), -1)
    differing = [
        kind
        for (kind, own), other in zip(ours.items(), theirs, strict=True)
        if not np.allclose(own, other, rtol=1e-5, atol=0)
    ]
    assert differing[:1] == re.findall(r"The (\S+) differ", remark), (ours, theirs)
