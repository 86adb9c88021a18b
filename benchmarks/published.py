"""The lectures' published results, reproduced over REST on one warm service.

DATA holds monks/monks-{1,2,3}-{train,test}.csv, images/mnist_10k.npz and tables/concrete.csv.
Tables are printed as Markdown, and the two plots are written to --plots.
"""

import argparse
import os
import time
from pathlib import Path

from common import hardware, warm_service
from published_digits import compare_pruning, compare_searches
from published_monks import solve_monks
from published_optimizers import race_optimizers

STUDIES = {
    "monks": solve_monks,
    "optimizers": race_optimizers,
    "pruning": compare_pruning,
    "searches": compare_searches,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=STUDIES)
    parser.add_argument("--plots", type=Path, default=Path(__file__).parents[1] / "docs")
    parser.add_argument("--cores", default=str(os.cpu_count()), help="that the service may use")
    options = parser.parse_args()
    print(f"{hardware()}; {options.cores} in use")
    with warm_service(FOLDWISE_CPUS=options.cores) as service:
        for name in options.only:
            began = time.perf_counter()
            print(f"\n## {name}\n")
            for row in STUDIES[name](service, options.data, options.plots):
                print("|", " | ".join(row), "|", flush=True)
            print(f"\n{time.perf_counter() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
