GOOD = b'{"messages": [{"role": "user", "content": "Hello"}]}\n'


def test_it_tells_of_bad_transcripts_and_open_runs(command):
    finished = command("import", "chat", "-", "--start", "2026-03-01", stdin=GOOD + b"{oops\n")
    assert finished.code == 1
    assert '"time":"2026-03-01T00:00:00.000Z"' in finished.out
    assert finished.err.startswith("stdin:2: transcript 2: not JSON")
    assert "--default-outcome" in finished.err
    assert command("import", "chat", "-", "--default-outcome", "success", stdin=GOOD).err == "1 run, 2 events.\n"


def test_when_it_cannot_run(command):
    assert command("import", "chat", "absent.json").code == 2
    assert command("import", "chat", "-", "--start", "noon", stdin=GOOD).code == 2
    junk = command("import", "chat", "-", stdin=b"y\n" * 1000)
    assert (junk.code, junk.err.splitlines()[-1]) == (
        2,
        "None of the first 100 is a transcript. Is this the right file?",
    )


def test_calls_that_cannot_be_read_are_counted(command):
    chat = b'[{"role": "assistant", "tool_calls": [{"id": "1"}, {"id": "2"}, {"id": "3", "name": "find"}]}]'
    finished = command("import", "chat", "-", stdin=chat)
    assert (finished.code, finished.out.count('"type":"step"')) == (1, 1)
    assert finished.err.startswith("stdin:1: 2 calls could not be read: a call without a name\n")
