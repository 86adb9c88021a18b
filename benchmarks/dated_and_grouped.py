"""Whether the default estimate holds for later rows and new groups, given a target and a time.

Each table is cut into rows for the job and rows that it never has. The job is not told how.
docs/estimate.md gives the method and the tables' sources.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import TABLES, RunningService, error_on, hardware, split, upload_frame, warm_service


class Case(NamedTuple):
    file: str
    target: str
    column: str  # by which the unseen rows are cut off
    dropped: tuple[str, ...] = ()  # columns that restate the target
    future: str | None = None  # the customary first unseen date


DATED = {
    "store_sales": Case("store_sales.csv.gz", "Weekly_Sales", "Date", future="2012-05-01"),
    "bike_hours": Case("bike_hours.csv.gz", "cnt", "dteday", future="2012-10-01"),
    "Chicago": Case("Chicago.csv", "ridership", "date"),
    "hotel_rates": Case("hotel_rates.csv", "avg_price_per_room", "arrival_date"),
    "US_births": Case("US_births_2000_2014.csv", "births", "date"),
    "txhousing": Case("txhousing.csv", "median", "date", ("volume",)),
    "vic_elec": Case("vic_elec.csv", "Demand", "Time"),
    "email": Case("email.csv", "spam", "time"),
    "gapminder": Case("gapminder.csv", "lifeExp", "year"),
    "Males": Case("Males.csv", "wage", "year"),
    "Cigar": Case("Cigar.csv", "sales", "year"),
    "Guns": Case("Guns.csv", "violent", "year", ("murder", "robbery")),
    "bikes": Case("bikes.csv", "rides", "date"),
    "Produc": Case("Produc.csv", "unemp", "year"),
    "EmplUK": Case("EmplUK.csv", "emp", "year"),
}
GROUPED = {
    "parkinsons": Case(
        "parkinsons_telemonitoring.csv", "total_UPDRS", "subject#", ("motor_UPDRS",)
    ),
    "pbcseq": Case("pbcseq.csv", "albumin", "id"),
    "ChickWeight": Case("ChickWeight.csv", "weight", "Chick"),
    "Milk": Case("Milk.csv", "protein", "Cow"),
    "toenail": Case("toenail.csv", "outcome", "patientID"),
    "Exam": Case("Exam.csv", "normexam", "school", ("student",)),
    "RiceFarms": Case("RiceFarms.csv", "goutput", "id", ("noutput",)),
    "sleepstudy": Case("sleepstudy.csv", "Reaction", "Subject"),
    "epil": Case("epil.csv", "y", "subject"),
    "ohio": Case("ohio.csv", "resp", "id"),
    "Contraception": Case("Contraception.csv", "use", "district"),
}
CASES = DATED | GROUPED
# The rules were not tuned on these.
HELD_OUT = ("Guns", "bikes", "Produc", "EmplUK", "sleepstudy", "epil", "ohio", "Contraception")
# As shares of the rows: where each cut falls, and how much of what follows is scored.
CUTS, FUTURE_SHARE = (0.85, 0.75, 0.65), 0.15


def read(folder: Path, case: Case) -> pd.DataFrame:
    table = pd.read_csv(folder / case.file).drop(columns=list(case.dropped))
    return table.drop(columns="rownames", errors="ignore").dropna(subset=case.target)


def cuts(table: pd.DataFrame, name: str) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The job's rows, and the unseen ones."""
    case = CASES[name]
    keys = table[case.column]
    if name in GROUPED:
        # Quarters of the groups, so that no group is unseen twice.
        groups = np.random.default_rng(0).permutation(keys.unique())
        for quarter in np.array_split(groups, 4):
            yield table[~keys.isin(quarter)], table[keys.isin(quarter)]
        return
    if not pd.api.types.is_numeric_dtype(keys):
        keys = pd.to_datetime(keys, dayfirst=name == "store_sales")
    position = keys.rank(pct=True)
    for number, cut in enumerate(CUTS):
        if case.future and not number:
            yield table[keys < case.future], table[keys >= case.future]
        else:
            yield table[position <= cut], table[position.between(cut, cut + FUTURE_SHARE, "right")]


def measure(service: RunningService, folder: Path, name: str, seconds: float) -> pd.DataFrame:
    case, results = CASES[name], []
    for given, unseen in cuts(read(folder, case), name):
        fields = {"target": case.target, "search": {"time": seconds}}
        job = service.search(dataset=upload_frame(service, given), **fields)
        validation = service.call("GET", f"/v1/jobs/{job}")["spec"]["validation"]
        actual = error_on(service, job, unseen, case.target)
        found = service.result(job)["estimate"]
        results.append(found | {"table": name, "actual": actual})
        print(
            f"{name:15} {found['of']:10} {validation['time'] or validation['group'] or '':13}"
            f"{found['value']:.5g} [{found['low']:.5g}, {found['high']:.5g}], unseen {actual:.5g}",
            flush=True,
        )
    return pd.DataFrame(results)


def summarise(results: pd.DataFrame) -> pd.Series:
    logs = np.log(results["value"] / results["actual"])
    return pd.Series(
        {
            "cuts": len(results),
            "covered": results["actual"].between(results["low"], results["high"]).sum(),
            "estimate / unseen": np.exp(logs.mean()),
            "off by a factor of": np.exp(logs.abs().mean()),
            "high / estimate": np.exp(np.log(results["high"] / results["value"]).mean()),
        }
    )


def time_the_choice(service: RunningService, name: str, rows: pd.DataFrame, target: str) -> None:
    """Planning with the default, less planning with the split that it chose."""
    spec = {"dataset": upload_frame(service, rows), "target": target}

    def seconds(**fields: object) -> float:
        began = time.perf_counter()
        service.call("POST", "/v1/plans", json=spec | fields)
        return time.perf_counter() - began

    plan = service.call("POST", "/v1/plans", json=spec)
    pairs = [(seconds(), seconds(validation=plan["spec"]["validation"])) for _ in range(3)]
    default, given = np.median(pairs, axis=0)
    print(f"{name:19} {plan['split']['method']:40} chosen in {default - given:.2f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="the folder that holds them")
    parser.add_argument("--only", nargs="*", default=list(CASES), choices=CASES)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--choice", action="store_true", help="only time the choice of split")
    options = parser.parse_args()
    print(hardware())
    with warm_service() as service:
        if options.choice:
            for name, (file, target, _) in TABLES.items():
                time_the_choice(service, name, split(options.tables / file, 0)[0], target)
            for name in options.only:
                case = CASES[name]
                time_the_choice(service, name, read(options.tables, case), case.target)
            return
        results = pd.concat(
            measure(service, options.tables, name, options.seconds) for name in options.only
        )
    summary = results.groupby("table", sort=False).apply(summarise)
    for is_held_out, part in results.groupby(results["table"].isin(HELD_OUT)):
        summary.loc["held out" if is_held_out else "tuned on"] = summarise(part)
    summary.loc["all"] = summarise(results)
    print(summary.round(2).to_string())


if __name__ == "__main__":
    main()
