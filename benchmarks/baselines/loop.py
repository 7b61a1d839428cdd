"""A plain loop over a file: `loop WORKLOAD FILE`."""

import json
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.baselines.judges import JUDGES, time_of


def main(workload: str, file: str) -> None:
    judge, runs, write = JUDGES[workload], defaultdict(dict), sys.stdout.write
    with Path(file).open() as lines:
        for line in lines:
            event = json.loads(line)
            for record in judge(runs[event["run"]], event, time_of(event)):
                write(json.dumps(record) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
