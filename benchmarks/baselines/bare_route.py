"""A FastAPI route that makes one durable SQLite commit and judges nothing: `bare_route PORT DATABASE`."""

import json
import sqlite3
import sys
from typing import Any

import uvicorn
from fastapi import FastAPI


def main(port: str, database: str) -> None:
    db = sqlite3.connect(database)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE events (body TEXT)")
    app = FastAPI()

    # It commits on the event loop, which is quicker than the thread pool that a plain `def` would get.
    @app.post("/v1/events")
    async def take(event: dict[str, Any]) -> dict[str, bool]:
        with db:
            db.execute("INSERT INTO events VALUES (?)", (json.dumps(event),))
        return {"allowed": True}

    uvicorn.run(app, port=int(port), access_log=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
