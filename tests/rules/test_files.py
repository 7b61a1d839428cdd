import gzip
import json
import shutil
from pathlib import Path

import pytest

from keystate.registry.files import check_files, load_scopes
from keystate.rules import RulesError, check_scope
from keystate.rules.syntax import document
from tests.support.rules import HEAD, problems, scope

CLEAN = HEAD + "description: Café – “quoted”\nstates:\n  größe:\n    criteria: {healthy: value > 1}\n"
AS_DATA = {
    "version": 1,
    "scope": "example",
    "description": "Café – “quoted”",
    "states": {"größe": {"criteria": {"healthy": "value > 1"}}},
}
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-be without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "document marks": f"%YAML 1.1\n---\n{CLEAN}...\n---\n".encode(),
    "tabs between": CLEAN.replace(": ", ":\t").replace("\n", "\t\n\t\n").encode(),
    "tabs before comments": CLEAN.replace("\n", "\t# note\n\t# note\n").encode(),
    "tabs as indentation": CLEAN.replace("  ", "\t").encode(),
    "no-break spaces": CLEAN.replace(": ", ":\xa0").encode(),
    "json": json.dumps(AS_DATA, separators=(",", ":")).encode(),
    "json with tabs": json.dumps({"$schema": "scope.schema.json", **AS_DATA}, indent="\t").encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it(tmp_path, how):
    (tmp_path / "a.yaml").write_bytes(SAVED[how])
    assert load_scopes([tmp_path])["example"].revision == check_scope(CLEAN).scope.revision


def test_yaml_as_people_expect_it():
    compiled = scope("""
        owner: no
        description: "\\ud83d\\ude00"
        states:
          a: &base {criteria: {healthy: true}, ttl: 010, producer: 7}
          b: {ttl: 1m, <<: *base}
    """)
    assert (compiled.owner, compiled.description) == ("no", "😀")
    assert [(state.ttl, state.producers) for state in compiled.states.values()] == [(10_000, ("7",)), (60_000, ("7",))]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
REFERENCES = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}}
REFUSED = {
    "aliases": (BOMB, "aliases written out"),
    "long aliases": (f"a: &a {'x' * 5000}\nb: [{'*a, ' * 300}]", "aliases written out"),
    "own alias": ("a: &a [*a]", "1:8: no anchor &a"),
    "nesting": ("a: " + "[" * 100, "levels deep"),
    "size": ("#" * 600_000, "larger than 512 KiB"),
    "duplicate": ("owner: a\nowner: b", "2:1: 'owner' is already given on line 3"),
    "tag": ("owner: !!python/name:os.system x", "not allowed"),
    "second document": ("---\nowner: a", "2:1: a second document"),
    "tab among spaces": ("steps:\n  may_be_empty:\n\t- a", "3:1: YAML does not allow a tab"),
    "tab out of line": ("policies:\n\t- id: a\n\t\twhen: b", "3:3: YAML does not allow a tab"),
    "colon": ("description: a: b", "1:15: not valid YAML"),
    "control": ("owner: \x1b[2J", "1:8: the character '\\x1b'"),
    "half a pair": ('owner: "\\ud83d"', "half of"),
    "escape": ('owner: "\\UFFFFFFFF"', "not valid YAML"),
    "references": (
        f"edges: {{e: {{schema: {json.dumps({'$defs': REFERENCES, '$ref': '#/$defs/d0'})}}}}}",
        "too large or too deep",
    ),
    "circle": ("edges: {e: {schema: {allOf: [{$ref: '#'}]}}}", "leads back to itself"),
    "bare null": ("edges: {e: {schema: {type: [string, null]}}}", "Put quotes around it"),
    "markdown": ("```", "Markdown"),
    "many errors": ("".join(f"k{n}: 1\n" for n in range(300)), "more than 200 errors"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusal(case):
    body, words = REFUSED[case]
    assert words in problems(body)[-1]


def test_a_reference_is_never_fetched(tmp_path):
    (tmp_path / "real.json").write_text('{"type": "number"}')
    [problem] = problems(f"edges: {{e: {{schema: {{$ref: '{(tmp_path / 'real.json').as_uri()}'}}}}}}")
    assert "nothing is ever fetched" in problem


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(?=a)(a|aa)+(?!b)$", r"^(a*)*\1$"])
def test_a_pattern_cannot_hang(pattern):
    schema = scope(f"edges: {{e: {{schema: {{properties: {{k: {{pattern: '{pattern}'}}}}}}}}}}").edges["e"].schema
    assert schema.objections({"k": "aa"}) == []
    [objection] = schema.objections({"k": "a" * 5000 + "!"})
    assert objection.startswith("k: ")
    assert len(objection) < 300


def test_folders_skip_tests_patterns_and_hidden_files(tmp_path):
    for name in ("a.yaml", "team/b.YML", "a.test.yaml", "patterns/c.yaml", "..data/d.yaml", ".#a.yaml", "a.yaml~"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"version: 1\nscope: {name.replace('/', '-')}")
    (tmp_path / "team/loop").symlink_to(tmp_path)
    assert list(load_scopes([tmp_path, tmp_path / "a.yaml", tmp_path / "a.test.yaml"])) == ["a.yaml", "team-b.YML"]


def test_the_errors_of_all_files_come_together(tmp_path):
    files = {"a": HEAD.encode(), "b": HEAD.encode(), "c": b"", "d": b"- 1", "e": "\né".encode() + b"\xe9"}
    for name, content in files.items():
        (tmp_path / f"{name}.yaml").write_bytes(content)
    with pytest.raises(RulesError) as raised:
        load_scopes([tmp_path, tmp_path / "f.yaml"])
    assert [line.partition(". ")[0] for line in str(raised.value).replace(f"{tmp_path}/", "").splitlines()] == [
        "b.yaml:2:1: the scope 'example' is already defined in a.yaml",
        "c.yaml:1:1: the file is empty",
        "d.yaml:1:1: a scope file is a map of keys",
        "e.yaml:2:1: these bytes are not text in utf-8",
        "f.yaml:1:1: cannot be read: No such file or directory",
    ]


def test_an_empty_folder_is_an_error(tmp_path):
    assert "no scope file here" in str(check_files([tmp_path])[0].problems[0])


def test_objections_to_a_deep_or_large_value_stay_cheap():
    choices = [{"type": "array", "items": {"$ref": "#"}, "minItems": least} for least in (0, 1)]
    tree = scope(f"edges: {{e: {{schema: {json.dumps({'anyOf': choices})}}}}}").edges["e"].schema
    assert tree.objections(json.loads("[" * 60 + "]" * 60)) == []
    assert "nested too deeply" in tree.objections(json.loads("[" * 60 + "1" + "]" * 60))[0]
    texts = scope("edges: {e: {schema: {items: {type: string}}}}").edges["e"].schema
    assert len(texts.objections([1] * 3)) == 3
    assert texts.objections([1] * 100_000) == ['[0]: 1 is not of type "string"']


def test_a_yaml_error_that_names_no_problem_is_still_explained():
    (problem,) = check_scope("version: 1\nscope: s\nscore: >-\n \n  run.slack").problems
    assert problem.line == 5
    assert problem.message.startswith("not valid YAML: more indented")


def test_reading_stops_at_the_first_value_too_many(monkeypatch):
    monkeypatch.setattr(document, "MOST_NODES", 100)
    (problem,) = check_scope(HEAD + "a:\n" + "- 1\n" * 100_000).problems
    assert str(problem).startswith("<rules>:97:3: with its aliases written out, the file has more than 100 values")


def test_commas_in_texts_and_comments_are_no_values():
    many = "1, " * 51_000
    assert scope(f"# {many}\ndescription: {many}1\nrunbook: '[{many}]'").description == f"{many}1"


def test_gzip_that_is_cut_short_is_named(tmp_path):
    (tmp_path / "a.yaml.gz").write_bytes(SAVED["gzip"][:-12])
    assert "a.yaml.gz:1:1: the gzip data is damaged or cut short" in str(check_files([tmp_path])[0].problems[0])


def test_a_copy_of_the_examples_loads_though_its_links_dangle(tmp_path):
    examples = Path(__file__).parents[2] / "rules"
    copy = shutil.copytree(examples, tmp_path / "copy", symlinks=True)
    assert not (copy / "patterns" / "loop_detection.yaml").exists()
    assert load_scopes([copy]).keys() == load_scopes([examples]).keys()
    (copy / "patterns" / "loop_detection.yaml").unlink()
    (copy / "patterns" / "loop_detection.yaml").symlink_to("../ours/loop_detection.yaml")
    (copy / "ours.yaml").write_text("version: 1\nscope: ours\nuse: [loop_detection]\n")
    with pytest.raises(RulesError, match="loop_detection"):
        load_scopes([copy])
