import logging

from aiokafka.errors import ProducerFenced

from keystate.runtime.cluster.client.log_throttle import _Calm


def test_aiokafka_is_heard_once_in_a_while_and_our_own_faults_always(caplog):
    caplog.handler.addFilter(calm := _Calm())
    try:
        for _ in range(1000):
            logging.getLogger("aiokafka.consumer").error("no such topic", exc_info=OSError("refused"))
        logging.getLogger("asyncio").error("never retrieved", exc_info=ProducerFenced())
        logging.getLogger("asyncio").error("our bug", exc_info=KeyError())
    finally:
        caplog.handler.removeFilter(calm)
    assert [(r.message, bool(r.exc_info)) for r in caplog.records] == [("no such topic", False), ("our bug", True)]
