from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from driftwatch.outputs.text import printable
from tests.replay.shop import run
from tests.support import write


def compare(folder, before, after, *options):
    files = write(pd.DataFrame(before), folder / "a.parquet"), write(pd.DataFrame(after), folder / "b.parquet")
    done = run("compare", *files, "--markdown", folder / "note.md", "--junit", folder / "junit.xml", *options)
    suite = ElementTree.parse(folder / "junit.xml").find("testsuite")
    outcomes = {case.get("name"): [child.tag for child in case] for case in suite.iter("testcase")}
    return done.exit_code, (folder / "note.md").read_text(encoding="utf-8"), suite, outcomes


def shops(new):
    rng = np.random.default_rng(0)
    return rng.choice(["north", "south"], 1000), rng.choice(["north", new], 1000)


@pytest.mark.parametrize("name", ["<b>price</b> | net", "`` @all #1 ![x](http://a.example) `", "a\n# b\x00]]>&amp;"])
def test_users_text_stays_text(tmp_path, name):
    before, after = shops(name)
    steady = np.arange(1000) % 3
    status, note, suite, outcomes = compare(tmp_path, {name: before, "n": steady}, {name: after, "n": steady})
    assert (status, suite.get("tests"), suite.get("failures")) == (1, "3", "1")
    assert outcomes == {"the table as a whole": [], printable(name): ["failure"], "n": []}
    inline = [child for token in MarkdownIt().parse(note) for child in token.children or ()]
    assert {token.type for token in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert printable(name) in [token.content for token in inline if token.type == "code_inline"]
    assert not set("<@#") & set("".join(token.content for token in inline if token.type == "text"))


def test_values_can_be_hidden(tmp_path):
    before, after = shops("Atlantis")
    assert "Atlantis" in compare(tmp_path, {"shop": before}, {"shop": after})[1]
    _, note, suite, _ = compare(tmp_path, {"shop": before}, {"shop": after}, "--hide-values")
    assert "shop" in note
    assert "Atlantis" not in note + ElementTree.tostring(suite, "unicode")


def test_no_verdict_does_not_pass(tmp_path):
    before, after = shops("south")
    status, note, suite, _ = compare(tmp_path, {"shop": before}, {"shop": after[:5]})
    assert (status, suite.get("errors")) == (3, "1")
    assert "No verdict" in note
