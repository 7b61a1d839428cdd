import gzip
import json
import random
import tracemalloc
from pathlib import Path

import pytest
from msgspec.structs import replace

from keystate.collector.events.parse import parse_event
from keystate.collector.files import order
from keystate.collector.files.merge import UnreadableFile, read_entries
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.messages.log import Rejection

TEN = 1_772_359_200_000
EVENTS = [
    {"time": "2026-03-01T10:00:00Z", "scope": "s", "run": "café", "state": "x", "value": 0.65},
    {"time": "2026-03-01T10:00:01Z", "scope": "s", "run": "17", "state": "y", "value": True},
    {"time": "2026-03-01T10:00:02Z", "scope": "s", "run": "17", "state": "z", "value": 1250},
]
JSONL = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in EVENTS)
CSV = """time,scope,run,state,value
2026-03-01T10:00:00Z,s,café,x,0.65
2026-03-01T10:00:01Z,s,17,y,true
2026-03-01T10:00:02Z,s,17,z,1250
"""
GERMAN = """sep=;
Messwerte März;;;;

 Timestamp ;SCOPE;Run ID;State;Value;;
2026/03/01 10:00:00;s;café;x;0,65;;
;;;;
"2026-03-01 11:00:01+01:00"; "s";17;y;WAHR
 Timestamp ;SCOPE;Run ID;State;Value;;
1772359202,0;s;17;z;1.250
"""
TEXTS = {
    "lines": JSONL,
    "lines-reversed": "\n".join(reversed(JSONL.split("\n"))),
    "lines-commented": f"```json\n// made today\n{JSONL}# the end\n```",
    "array": json.dumps(EVENTS, ensure_ascii=False),
    "array-indented": "// made today, by hand\n" + json.dumps(EVENTS, indent=2, ensure_ascii=False),
    "objects-indented": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "csv": CSV,
    "csv-excel": CSV.replace("true", "TRUE").replace("0.65", "65.0%").replace("1250", '"1,250"'),
    "csv-german": GERMAN,
    "tabs": CSV.replace(",", "\t"),
}
SAVINGS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be-unmarked": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.replace("\n", "\r\n\r\n").encode("cp1252"),
    "carriage-returns": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text[:30].encode()) + gzip.compress(text[30:].encode()),
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(*contents, name="events", limits=DEFAULT_LIMITS):
        paths = [Path(f"{name}{number or ''}") for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_entries(paths, limits))

    return read


def report(value, **fields):
    return json.dumps({"scope": "s", "run": "r", "state": "x", "value": value, **fields}) + "\n"


def values(entries):
    return [entry.where if isinstance(entry, Rejection) else entry.value for entry in entries]


@pytest.mark.parametrize("text", TEXTS)
def test_a_file_as_people_save_it_gives_the_same_as_a_clean_one(read, text):
    clean = [parse_event(event) for event in EVENTS]
    clean = [replace(event, received=event.time) for event in clean]
    for saving, save in SAVINGS.items():
        assert read(save(TEXTS[text])) == clean, saving


def test_cells_hold_any_type_of_event(read):
    start, step = read(
        "scope,run,type,name,labels.Team,input,Error.Kind,error.message,error.retry_after\n"
        "s,007,Start,,blue,,,,\n"
        's,007,step,f,,"{""a"": 1}",Timeout,"two\r\nlines, one ""cell""",20\n'
    )
    assert (start.run, start.labels) == ("007", {"Team": "blue"})
    assert step.input == {"a": 1}
    assert (step.error.kind, step.error.message, step.error.retry_after) == (
        "timeout",
        'two\nlines, one "cell"',
        20_000,
    )


@pytest.mark.parametrize(
    ("delimiter", "cells", "read_as"),
    [
        (",", ["1.234", "007", "1e3", "null", "fine", "−2"], [1.234, "007", 1000.0, None, "fine", -2]),
        (";", ["1,234"], [1.234]),
        (";", ["1.234", "0.5"], [1.234, 0.5]),
        (";", ["1.234,5", "1 234", "1.234"], [1234.5, 1234, 1234]),
    ],
)
def test_numbers_follow_their_file(read, delimiter, cells, read_as):
    rows = [("scope", "run", "state", "value"), *(("s", "r", "x", cell) for cell in cells)]
    assert values(read("".join(delimiter.join(row) + "\n" for row in rows))) == read_as


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("03/04/2026,s,r,x,1", "the day or the month could come first"),
        ("1.77236E+12,s,r,x,1", "a spreadsheet has rounded it"),
        ('5,s,r,x,"1,234"', "could mark decimals or thousands"),
        ("5,s,r,x,0,65", "6 cells and the header 5"),
        ("5,s,r,x,#DIV/0!", "not a number"),
        ("5,s,r,x,", "'value' is missing"),
        ('5,s,"r,x,1', "never closed"),
    ],
)
def test_an_ambiguous_or_broken_row_names_its_cause(read, row, said):
    entries = read(f'time,scope,run,state,value\n1,s,r,x,1\n{row}\n9,s,"r",x,2\n')
    assert values(entries) == [1, "events:3", 2]
    assert said in entries[1].reason
    assert entries[1].raw == row


def test_a_bad_line_is_rejected_in_its_place_and_the_rest_go_on(read):
    entries = read(report(1, time=1) + "\n{oops\n" + report(2, time=9, confidence=7) + report(3, time=5))
    assert values(entries) == [1, "events:3", 3, "events:4"]
    assert (entries[1].raw, entries[3].run, entries[3].received) == ("{oops", "r", 9000)
    assert values(read(f"[\n{report(1)},\n{{'a': 1}},\n{report(2)}]")) == [1, "events:4", 2]


def test_order_is_by_received_and_ties_keep_the_order_of_files_and_lines(read):
    first = report("c", time=1, received=3) + report("a", time=2) + report("d", time=3)
    assert values(read(first, report("b", time=2) + report("e", time=3))) == list("abcde")


@pytest.mark.parametrize(
    "times",
    [(TEN // 1000 + 1, TEN), ("2026-03-01T09:30:00Z", "2026-03-01T10:00:00+01:00"), ("2026-03-01T10:00:01", TEN)],
)
def test_times_that_only_look_ordered(read, times):
    assert values(read(report("late", time=times[0]) + report("early", time=times[1]))) == ["early", "late"]


def test_a_line_without_a_time_takes_that_of_its_neighbour(read):
    entries = read(report("a") + report("b", time=7) + report("c") + report("d", time=2))
    assert [(entry.value, entry.received) for entry in entries] == [("d", 2000), ("a", 7000), ("b", 7000), ("c", 7000)]
    assert [entry.received for entry in read(report(1) + report(2))] == [0, 0]


def test_a_file_too_large_to_sort_in_memory(read, monkeypatch):
    monkeypatch.setattr(order, "SORTED_IN_MEMORY", 100_000)
    shuffled = random.Random(1).choices(range(500), k=3000) + list(range(500, 1500))
    entries = read("".join(report(place, time=time) for place, time in enumerate(shuffled)))
    assert values(entries) == sorted(range(len(shuffled)), key=shuffled.__getitem__)


def test_a_file_in_time_order_streams(tmp_path):
    path = tmp_path / "long.jsonl"
    path.write_text("".join(report("x" * 2000, time=TEN + count) for count in range(10_000)))
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_entries([path])) == 10_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_a_cut_gzip_file_gives_what_it_has_and_says_so(read):
    *events, last = read(gzip.compress("".join(report(n, time=n) for n in range(1000)).encode())[:-600])
    assert len(events) > 500
    assert values(events) == list(range(len(events)))
    assert "cut short" in last.reason


def test_a_long_line_is_rejected_and_an_endless_one_stops_the_file(read):
    small = Limits(event_bytes=1024, request_bytes=2048)
    long, after = read("x" * 600_000 + "\n" + report(1), limits=small)
    assert ("far over the limit" in long.reason, len(long.raw), after.value) == (True, 1024, 1)
    before, endless = read(report(1) + "x" * 2_000_000, limits=small)
    assert (before.value, endless.where) == (1, "events:2")
    assert "reading stops" in endless.reason


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        (lambda: gzip.compress(b"\n" * 30_000_000), "e.gz", "expands to over 500 times"),
        (lambda: b"x\n" * 20_000, "e.log", "nothing like events"),
        (lambda: b"PK\x03\x04", "e.xlsx", "save the sheet as CSV"),
        (lambda: bytes(1000), "e.bin", "not text"),
        (lambda: "timestamp,value\n1,2\n", "e", "e:1: the header has no column named 'scope' or 'run'"),
        (lambda: "scope,run,value,Value\n", "e", "2 columns are named 'value'"),
        (lambda: "s,r,x,1\n", "e.csv", "no header"),
        (lambda: "version: 1\n", "e.yaml", "its own --rules"),
        (lambda: report(1, kind="state", seq=1, hash="ab"), "e", "records, not events"),
        (lambda: "time,scope,run\n46082.41667,s,r", "e", "a spreadsheet's count of days"),
    ],
    ids=["bomb", "junk", "workbook", "binary", "columns", "twice", "headless", "rules", "records", "days"],
)
def test_a_file_that_cannot_be_read_at_all(read, content, name, said):
    with pytest.raises(UnreadableFile, match=said):
        read(content(), name=name)


def test_paths_that_are_no_files(tmp_path):
    for path, said in (
        (tmp_path, "is a folder"),
        (tmp_path / "absent", "no such file"),
        (tmp_path / ("x" * 300), "x:"),
    ):
        with pytest.raises(UnreadableFile, match=said):
            list(read_entries([path]))


def test_an_empty_file_has_no_entries(read):
    assert read("") == read("[]") == read("scope,run\n") == []


def timed(header, *times):
    return f"{header};scope;run;state;value\n" + "".join(f"{time};s;r;x;1\n" for time in times)


@pytest.mark.parametrize(
    "times",
    [
        ("01.03.2026 10:00", "13.03.2026 0:00"),
        ("3/1/2026 10:00:00 AM", "3/13/2026, 12:00 am"),
        ("1 Mar 2026 10:00", "13 March 2026"),
        ("01-MAR-26 10:00:00", "2026-Mar-13"),
        ("Sunday, March 1st, 2026 at 10:00 AM", "Mar 13, 2026"),
        ("Sun, 01 Mar 2026 10:00:00 GMT", "13/Mar/2026:01:00:00 +0100"),
        ("2026-03-01 10:00 AM", "2026-03-12 11:00 PM -01:00"),
    ],
)
def test_dates_follow_their_file(read, times):
    assert [entry.time for entry in read(timed("time", *times))] == [TEN, TEN + (12 * 24 - 10) * 3_600_000]


def test_dates_that_disagree_or_do_not_tell_are_not_guessed(read):
    for times in (("01/03/2026", "02/03/2026"), ("13/03/2026", "03/13/2026"), ("2026-03-01 13:00 PM",)):
        assert {type(entry) for entry in read(timed("time", *times))} == {Rejection}


@pytest.mark.parametrize("header", ["Date", "DateTime", "ts", "Time (UTC)", "Time Stamp", "event_time"])
def test_the_time_column_may_have_another_plain_name(read, header):
    assert read(timed(header, "2026-03-01 10:00"))[0].time == TEN


def test_times_under_an_unknown_name_are_not_silently_dropped(read):
    with pytest.raises(UnreadableFile, match=r"events:1: .*'zeit' seems to hold times"):
        read(timed("Zeit", "2026-03-01 10:00"))
    assert values(read("scope,run,state,value\ns,2026-03-01,x,2026-03-01\n")) == ["2026-03-01"]


def test_a_binary_file_is_refused_whole_but_a_damaged_line_alone(read):
    noise = random.Random(1).randbytes(4000).replace(b"\n", b"")
    with pytest.raises(UnreadableFile, match="not text"):
        read(noise)
    assert values(read(noise + b"\n" + report(1).encode())) == ["events:1", 1]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(("cp1251", words) for words in ("да", "заказ №5", "отчёт-1", "Её имя", "Київ", "ошибка сети")),
        *(("cp1252", words) for words in ("€5", "à", "väärä", "“Größe” – café", "ação", "£")),
    ],
)
def test_a_windows_code_page_is_told_from_the_words(read, encoding, words):
    line = report("?").replace("?", words)
    late = report("x" * 1000) * 300 + line
    for text in (f"scope;run;state;value\ns;r;x;{words}\n", line, late):
        assert read(text.encode(encoding))[-1].value == words


def test_a_character_may_straddle_two_chunks(read):
    for shift in range(3):
        assert set(values(read(" " * shift + report("?").replace("?", "€" * 20_000) * 6))) == {"€" * 20_000}


def test_a_translated_boolean_stays_text_where_the_state_holds_text(read):
    cells = [("fur", "faux"), ("cloth", "FAUX"), ("cloth", "SILK"), ("ok", "FAUX"), ("fit", "vrai"), ("fit", "faux")]
    entries = read("scope,run,state,value\n" + "".join(f"s,r,{state},{cell}\n" for state, cell in cells))
    assert values(entries) == ["faux", "FAUX", "SILK", False, True, False]
