"""Odd input, on which no reader may crash or disagree with another. Findings of fuzz/readers.py belong here."""

import json

import pytest

from tests.support.readers import EVENTS, SEEDS, check_readers

ODD = [
    *(None, True, "", " ", "\0", "é" * 513, "1e3", "9" * 5000, [], [[]], {}, {"": {}}, -1, -0.0, 0.5, 1e308, 2**64),
    *(10**400, "9999-12-31T23:59:59.999-23:59", "0001-01-01T00:00:00+23:59", "2026-03-01T24:00:00Z", "36500d"),
]
ODD_FILES = [
    b'{"scope":"s","run":"r","state":"x","value":1,"time":1,"received":true}',
    b'{"type":"mark","source":0,"sources":99999999999999,"received":1}',
    b"scope,run,state,value\ns,r,x,1e99%\ns,r,x," + b"9" * 99 + b"%\ns,r,x,%\ns,r,x,1e999",
    b"scope,run,type,labels,labels.a,labels.a.b\ns,r,start,1,2,3\ns,r,start,,2,3",
    b'scope,run\n"\r"\r,"\n\x00',
    b"\xff\xfe\x00\xd8\n\x00\x00",
    b"\x1f\x8b",
    b"\xef\xbb\xbf",
]


def odd_copies(data):
    """The data with each of its parts, in turn, replaced by each odd value."""
    places = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    for place, part in places:
        for other in (*ODD, *odd_copies(part)):
            copy = data.copy()
            copy[place] = other
            yield copy


@pytest.mark.parametrize("data", [*SEEDS, *ODD_FILES], ids=lambda data: "")
def test_known_input(data, tmp_path):
    check_readers(data, tmp_path / "input")


@pytest.mark.parametrize("data", [*EVENTS, json.loads(SEEDS[-1])], ids=lambda data: data.get("type", ""))
def test_any_field_may_hold_anything(data, tmp_path):
    check_readers("\n".join(map(json.dumps, odd_copies(data))).encode(), tmp_path / "input")
