"""An agent that pays once for each run named on its command line. It keeps no memory of its own.

python paying_agent.py URL RUN...
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener

from keystate import AlreadyConfirmed, Client, Refused

URL, *RUNS = sys.argv[1:]


def bank(path, order=None):
    with build_opener(ProxyHandler({})).open(URL + path, order and json.dumps(order).encode()) as response:
        return json.load(response)


def pay(name):
    client = Client(URL, agent="payer", timeout=200)
    run = client.start("payments", name, invariants={"ceiling": 500})

    @run.reconciler("payment")
    def look_it_up(effect):
        if transfers := bank(f"/transfers/{name}"):
            effect.confirm(transfers[0])
        else:
            effect.not_committed()

    while True:
        try:
            with run.effect("payment", "p1", {"amount": 250}, evidence={"invoice": name}) as effect:
                effect.confirm(bank("/transfers", {"run": name, **effect.intent}))
        except AlreadyConfirmed:
            break
        except (Refused, OSError):
            time.sleep(0.2)  # As rash as an agent can be: whatever went wrong, it tries again.
    run.end("success")
    client.flush(200)


if __name__ == "__main__":
    print("ready", flush=True)
    with ThreadPoolExecutor(len(RUNS)) as pool:
        list(pool.map(pay, RUNS))
