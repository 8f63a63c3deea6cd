"""Runs the commands and the examples of the README and the manual."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import lkmnd
from lkmnd.cli import mnd
from lkmnd.models.registry import MODELS
from lkmnd.study.choice import choose_model
from lkmnd.study.spec import Study
from tests.helpers import CONFIGS

ROOT = CONFIGS.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.fixture(scope="module")
def ratings():
    """Enough returning users for a verdict, over six years."""
    frame = lkmnd.generate_log(
        150_000, n_users=4000, n_items=150, stay=0.3, factors=0
    ).log.to_frame()
    return frame.assign(
        timestamp=frame.timestamp.max() - (frame.timestamp.max() - frame.timestamp) * 0.45
    )


@pytest.mark.system
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("^(lkmnd |```python)", page.read_text(), re.M)],
    ids=lambda page: page.stem,
)
def test_a_page_can_be_followed(page, ratings, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ratings.to_csv("ratings.csv", index=False)
    ratings.drop(columns="rating").to_csv("clicks.csv", index=False)
    rows = ratings[::5]
    kinds = rows.rating.ge(4).map({True: "purchase", False: "view"})
    events = {"customer": rows.user_id, "sku": rows.item_id, "when": rows.timestamp}
    pd.DataFrame(events | {"action": kinds, "price": rows.item_id % 9}).to_csv(
        "events.csv", index=False
    )
    Path("items.csv").write_text(
        "item,genres\n" + "".join(f"{n},a{n % 5}|b{n % 7}\n" for n in range(150))
    )
    Path("configs").symlink_to(CONFIGS)
    names, steps = {"__name__": "example"}, 0
    for language, text in blocks(page):
        if named := re.match(r"# (\S+\.(toml|py))\n", text):
            Path(named[1]).write_text(text)
        elif language == "python":
            exec(text, names)
        for line in text.replace("\\\n", "").splitlines() if language == "sh" else ():
            program, *args = shlex.split(line, comments=True) or [""]
            if program == "lkmnd":
                steps += bool(cli(*args).output)
            elif program == "lenskit":
                subprocess.run([Path(sys.executable).parent / program, *args], check=True)
        steps += language == "python"
    assert steps


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)


def test_every_option_and_key_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    options = {
        option for command in mnd.commands.values() for p in command.params for option in p.opts
    }
    wanted = [option for option in options if option.startswith("--")] + [
        f"`{key}`" for key in Study.model_fields
    ]
    assert [word for word in wanted if word not in manual] == []


@pytest.mark.parametrize(
    "name", [name for name, entry in MODELS.items() if entry.path.startswith("lkmnd")]
)
def test_each_models_page_has_its_settings_and_their_defaults(name):
    shared_pages = dict.fromkeys(["plsa", "lda"], "topic-models")
    shared_pages |= dict.fromkeys(["trending", "repeat", "time-knn"], "temporal")
    page = shared_pages.get(name, name)
    text = (ROOT / f"docs/models/{page}.md").read_text()
    inherited = choose_model("bmf").prototype.dump_config() if name == "time-mf" else {}
    for key, value in choose_model(name).prototype.dump_config().items():
        written = f"{value:g}" if type(value) is float else str(value).lower()
        assert key in inherited or f"| `{key}` | {written} |" in text
