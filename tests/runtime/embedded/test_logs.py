import json
import logging

import pytest

from keystate.runtime.logs import configure_logging


@pytest.fixture
def logged(capsys):
    def logged(form):
        configure_logging("info", form)
        logging.getLogger("httpx").info("POST https://hooks.example.com/secret")
        logging.getLogger("keystate.test").warning("run %s is odd", "a\x1b[2J\nb", extra={"scope": "two words"})
        return capsys.readouterr().err

    handlers, level = logging.root.handlers, logging.root.level
    logging.root.handlers = []
    yield logged
    logging.root.handlers = handlers
    logging.root.setLevel(level)


def test_a_json_line_has_its_fields(logged):
    line = json.loads(logged("auto"))
    assert (line["level"], line["message"], line["scope"]) == ("warning", "run a\x1b[2J\nb is odd", "two words")


def test_a_text_line_stays_one_line_of_text(logged):
    assert logged("text").partition(" ")[2] == 'warning run a\\x1b[2J\\nb is odd scope="two words"\n'
