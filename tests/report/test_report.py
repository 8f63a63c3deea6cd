import re
import shutil
import warnings
from base64 import b64decode
from dataclasses import replace
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot  # noqa: F401  old releases warn as they load, and a drawing must not
import pytest
from lenskit.pipeline import predict_pipeline

import lkmnd
from lkmnd.report import figures, words
from lkmnd.report.elements import Figure
from tests.helpers import Broken, Constant, study
from tests.report.reading import cards, section, tables, text_of

CASES = {
    "one model, one fold, one length": {"folds": 1, "history": "all"},
    "twelve models": {
        "models": [{"name": "bias", "grid": {"damping": list(range(12))}}],
        "history": "1,all",
    },
    "two tasks in calendar time": {
        "models": ["popular", "bias", "trending"],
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


SLOW = {"twelve models": pytest.mark.system}


@pytest.mark.parametrize("case", [pytest.param(name, marks=SLOW.get(name, ())) for name in CASES])
def test_the_report_has_what_the_study_has(frame, tmp_path, case):
    result = study(frame.assign(user_id="person" + frame.user_id.astype(str)), **CASES[case])
    page = page_of(result, tmp_path)
    assert ("<h2>The policies" in page) == ("policy" in CASES[case])

    # The first screen is about the most accurate model of each task.
    values = result.curves.query("population == 'all' and metric in ['RMSE', 'NDCG@10']")
    for card, (_, own) in zip(cards(page), values.groupby("task", sort=False), strict=True):
        best = own.loc[own.value.idxmin() if "RMSE" in set(own.metric) else own.value.idxmax()]
        name = best.model if best.variant == "default" else f"{best.model}:{best.variant}"
        assert re.search(rf"with {re.escape(name)}[ ,]", text_of(card))

    # No model is left out, and every link leads somewhere.
    if len(result.panels) > 1:
        for anchor in ("accuracy-against-history", "who-pays"):
            listed = {row.get("Model") for rows in tables(section(page, anchor)) for row in rows}
            assert listed - {None} == {panel.label for panel in result.panels}
    for target in re.findall('<a href="([^"]*)', page):
        assert f'id="{target[1:]}"' in page if target[0] == "#" else (tmp_path / target).is_file()

    images = [b64decode(text) for text in re.findall('base64,([^"]*)', page)]
    assert sorted(images) == sorted(file.read_bytes() for file in tmp_path.glob("figures/*.svg"))
    names = {file.stem for file in tmp_path.glob("figures/*.pdf")}
    assert {"history", "training-time"} <= names == set(figures.available_figures(result))
    assert not re.search(
        r"\b(nan|inf|None)\b|https?:", re.sub('base64,[^"]*|<pre.*</pre>', "", page, flags=re.S)
    )
    published = [file for file in tmp_path.rglob("*.*") if file.name != "run-user-metrics.parquet"]
    assert not any(b"person" in file.read_bytes() for file in published)

    # A term is explained once, and no later than at the end of the part where it first stands.
    parts = page.partition("<main>")[2].split("<section")
    parts[0] = parts[0].partition("<nav")[0]
    parts = [re.sub("<details.*?</details>|<h2>.*?</h2>", "", part, flags=re.S) for part in parts]
    for word, term in (("segment", "Segment"), ("fallback", "Fallback"), ("policy", "Policy")):
        using = [part for part in parts if word in text_of(part).lower()]
        assert page.count(f"<dt>{term}</dt>") == bool(using)
        assert not using or f"<dt>{term}</dt>" in using[0]


def test_a_model_has_one_colour_in_every_figure_and_table(frame, tmp_path):
    result = study(frame, ["bias:damping=500", "bias"], history="1,all")
    page = page_of(result, tmp_path)
    dots = set(re.findall('<i style="background: (#.{6})"></i>(.*?)</td>', page))
    assert dots == {("#0072B2", "bias:damping=500"), ("#D55E00", "bias")}
    periods = (tmp_path / "figures/test-periods.svg").read_text()
    assert "bias: cost" in periods and "#d55e00" in periods and "#0072b2" not in periods
    for name in ("history", "training-time"):
        scale = result.plot(name).scales.get_scales("color")
        assert {(colour, model) for model, colour in scale.palette(2).items()} == dots


def test_names_stay_text(frame, tmp_path):
    names = ["<script>alert(1)</script>", "=1+1", r"$\broken$ {{ 7*7 }} 推薦", "a\x01b"]
    models = [predict_pipeline(Constant(), name=name) for name in names]
    result = study(replace(lkmnd.read_log(frame), name=names[0]), models, history="1,all")
    page = page_of(result, tmp_path)
    assert "<script" not in page + result._repr_html_()
    assert all(name in unescape(page) for name in names)
    drawn = {file.stem: words_of(file.read_bytes()) for file in tmp_path.glob("figures/*.svg")}
    assert all(name in drawn["history"] for name in [*names[:3], r"a\x01b"])
    assert "'=1+1" in (tmp_path / "verdicts.csv").read_text()
    assert not any(re.search("(^|,)=", file.read_text(), re.M) for file in tmp_path.glob("*.csv"))


def test_the_figure_is_in_calendar_time_and_marks_the_verdict(frame, monkeypatch):
    monkeypatch.setattr(figures, "time_figure", None)  # only the one asked for is built
    log = lkmnd.generate_log(30_000, n_users=1500, n_items=100, stay=0.3).log
    for data, is_confirmed in ((log, True), (frame, False)):
        result = study(data, tolerance=0.2, history="1,2,5,all")
        plot = result.plot()
        assert ("A ring" in words_of(Figure("", plot, "").draw("svg")["svg"])) == is_confirmed
        assert plot.data.history.tolist() == ["1", "2", "all"]  # five segments are all there is
        cells = result.summary.set_index("history")
        days = (cells.test_start - cells.train_start).dt.total_seconds() / 86_400
        assert plot.data.days.tolist() == pytest.approx([days[n].max() for n in plot.data.history])
    with pytest.raises(lkmnd.InputError, match="did you mean 'history'"):
        result.plot("histroy")


def test_repeats_and_uses_are_reported_apart(frame, tmp_path, undrawn):
    events = frame.drop(columns="rating").assign(item_id=frame.item_id % 25)
    policies = ["recent", "training-only", "profile-only"]
    result = study(events, "repeat", policy=policies, history="1y,all", test_period="1y")
    page = page_of(result, tmp_path)
    ((row,),) = tables(section(page, "repeats-and-new-items"))
    points = result.curves.query("policy == 'recent' and population == 'all' and history == '1y'")
    values = points.set_index("metric").value
    assert row["NDCG@10 on repeats"] == f"{values['RepeatNDCG@10']:.4f}"
    assert row["NDCG@10 on new items"] == f"{values['NewNDCG@10']:.4f}"
    (sentence,) = (text for text in result.sentences if "Cutting only" in text)
    assert sentence in text_of(section(page, "which-use-needs-the-history"))


def test_a_failed_model_is_named_without_its_message(frame, tmp_path, undrawn):
    with pytest.raises(lkmnd.IncompleteStudyError):
        study(frame, ["bias", Broken()], history="all", output=tmp_path)
    assert "Broken has no verdict: KeyError</p>" in (tmp_path / "report.html").read_text()


def test_a_folder_of_format_1_gets_no_decision_to_delete(cli, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/format-1/results", tmp_path / "a")
    stored = lkmnd.load_results(folder)
    page = text_of(page_of(stored, tmp_path / "b"))
    assert all(headline in page for headline in stored.headlines)

    assert "Keep everything" in cli("report", folder, "--tolerance", 0.9).stdout
    page = (folder / "report.html").read_text()
    assert "lkmnd minimize DATA" not in page and "Rows deleted" not in page


@pytest.mark.parametrize(
    ("part", "text"),
    [(0, "0%"), (1, "under 0.1%"), (40, "0.4%"), (9960, "99.6%"), (9999, "over 99.9%")],
)
def test_a_share_is_never_rounded_to_none_or_all(part, text):
    assert words.share(part, 10_000) == text
