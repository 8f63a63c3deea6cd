import re
import warnings
from base64 import b64decode
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest
from lenskit.pipeline import predict_pipeline

import lkmnd
from lkmnd.report.curve_figures import accuracy_figure
from lkmnd.report.page import Figure
from tests.helpers import Broken, Constant, study

CASES = {
    "one model, one fold, one length": {"folds": 1, "history": "all"},
    "twelve models": {
        "models": [{"name": "bias", "grid": {"damping": list(range(12))}}],
        "history": "1,all",
    },
    "top-N in calendar time": {
        "models": ["popular", "bpr"],
        "history": "1y,3y,all",
        "test_period": "1y",
    },
    "policies and a fallback": {
        "models": "als-biased:embedding_size=2",
        "policy": ["recent", "random"],
        "repeats": 2,
    },
}


def page_of(result, folder):
    with warnings.catch_warnings(action="error", category=UserWarning):
        result.save(folder)
    return (folder / "report.html").read_text()


def words_of(svg):
    return " ".join(ElementTree.fromstring(svg).itertext())


@pytest.mark.parametrize("case", CASES)
def test_the_report_has_what_the_study_has(frame, tmp_path, case):
    result = study(frame.assign(user_id="person" + frame.user_id.astype(str)), **CASES[case])
    page = page_of(result, tmp_path)
    assert all(headline in unescape(page) for headline in result.headlines)
    assert ("<h2>Policies" in page) == ("policy" in CASES[case])
    assert ("<h2>Which model" in page) == (len(result.headlines) > 1)
    images = [b64decode(text) for text in re.findall('base64,([^"]*)', page)]
    assert sorted(images) == sorted(file.read_bytes() for file in tmp_path.glob("figures/*.svg"))
    assert len(list(tmp_path.glob("figures/*.pdf"))) == len(images) >= 5
    assert not re.search(
        r"\b(nan|inf|None)\b|https?:", re.sub('base64,[^"]*|<pre.*</pre>', "", page, flags=re.S)
    )
    published = [file for file in tmp_path.rglob("*.*") if file.name != "run-user-metrics.parquet"]
    assert not any(b"person" in file.read_bytes() for file in published)


def test_names_stay_text(frame, tmp_path):
    names = ["<script>alert(1)</script>", "=1+1", r"$\broken$ {{ 7*7 }} 推薦"]
    models = [predict_pipeline(Constant(), name=name) for name in names]
    result = study(replace(lkmnd.read_log(frame), name=names[0]), models, history="1,all")
    for page in (page_of(result, tmp_path), result._repr_html_()):
        assert "<script" not in page
        assert all(name in unescape(page) for name in names)
    assert all(name in words_of((tmp_path / "figures/history.svg").read_bytes()) for name in names)
    for file in tmp_path.glob("*.csv"):
        assert "'=1+1" in file.read_text() and not re.search("(^|,)=", file.read_text(), re.M)


def test_a_control_character_in_a_name_leaves_the_figures_well_formed(frame, tmp_path):
    study(frame, [predict_pipeline(Constant(), name="a\x01b"), "bias"], history="1,all").save(
        tmp_path
    )
    words = [words_of(file.read_bytes()) for file in sorted(tmp_path.glob("figures/*.svg"))]
    assert r"a\x01b" in words[0]


def test_the_figure_marks_the_verdict(frame):
    log = lkmnd.generate_log(30_000, n_users=1500, n_items=100, stay=0.3).log
    for data, confirmed in ((log, True), (frame, False)):
        result = study(data, tolerance=0.2)
        words = words_of(Figure("", result.plot(), "").draw("svg")["svg"])
        assert ("sufficient (confirmed)" in words) == confirmed
        rows = accuracy_figure(result).data
        best_longer = np.array([rows.value[1:].min(), *[rows.value.iloc[-1]] * 2])
        assert rows.limit.tolist() == pytest.approx(1.2 * best_longer)
        assert ((rows.one <= rows.value) & (rows.value <= rows.other)).all()


def test_a_failed_model_is_named_without_its_message(frame, tmp_path):
    with pytest.raises(lkmnd.IncompleteStudyError):
        study(frame, ["bias", Broken()], history="all", output=tmp_path)
    assert "Broken has no verdict: KeyError</p>" in (tmp_path / "report.html").read_text()
