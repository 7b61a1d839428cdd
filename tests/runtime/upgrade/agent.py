"""An agent on the first release's SDK. It reports steps while its refund waits for approval, and then pays."""

import json
import sys
import threading

from keystate import Client

client = Client(sys.argv[1], agent="clerk", timeout=300, exit_timeout=120)
approved, steps = threading.Event(), 0


def work(run):
    global steps
    while not approved.wait(0.2):
        steps += 1
        run.step("read", input=steps, output=steps)


with client.start("shop", "approval") as run:
    worker = threading.Thread(target=work, args=(run,), daemon=True)
    worker.start()
    with run.effect("refund", "r1", {"amount": 250}) as effect:
        approved.set()
        effect.confirm("T-1")
    worker.join()
client.close()
print(json.dumps({"steps": steps}))
