"""Quix Streams, exactly-once, on input keyed by run: `quix_app BROKER PREFIX WORKLOAD FOLDER [COMMIT_SECONDS]`."""

import sys

from quixstreams import Application, State

from benchmarks.baselines.judges import JUDGES, Data


def main(broker: str, prefix: str, workload: str, folder: str, commit_seconds: str | None = None) -> None:
    judge = JUDGES[workload]

    def step(event: Data, _key: bytes, timestamp: int, _headers: object, state: State) -> list[Data]:
        run = state.get("run", {})
        records = judge(run, event, timestamp / 1000)
        if run:
            state.set("run", run)
        else:
            state.delete("run")
        return records

    app = Application(
        broker_address=broker,
        consumer_group=prefix,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        state_dir=folder,
        **({"commit_interval": float(commit_seconds)} if commit_seconds else {}),
    )
    reports = app.dataframe(app.topic(f"{prefix}.reports"))
    reports.apply(step, stateful=True, expand=True, metadata=True).to_topic(app.topic(f"{prefix}.records"))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
