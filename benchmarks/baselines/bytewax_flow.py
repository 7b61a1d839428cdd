"""A Bytewax dataflow over a file, with one worker and no recovery store: `bytewax_flow WORKLOAD FILE`."""

import json
import sys

import bytewax.operators as op
from bytewax.connectors.files import FileSource
from bytewax.connectors.stdio import StdOutSink
from bytewax.dataflow import Dataflow
from bytewax.run import cli_main

from benchmarks.baselines.judges import JUDGES, Data, time_of


def main(workload: str, file: str) -> None:
    judge = JUDGES[workload]

    def step(run: Data | None, event: Data) -> tuple[Data | None, list[Data]]:
        run = run or {}
        records = judge(run, event, time_of(event))
        return run or None, records

    flow = Dataflow("judge")
    events = op.map("parse", op.input("read", flow, FileSource(file)), json.loads)
    records = op.stateful_flat_map("judge", op.key_on("by_run", events, lambda event: event["run"]), step)
    op.output("write", op.map("encode", records, lambda keyed: json.dumps(keyed[1])), StdOutSink())
    cli_main(flow)


if __name__ == "__main__":
    main(*sys.argv[1:])
