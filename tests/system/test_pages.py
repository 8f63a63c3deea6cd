"""The codex and the reports, in a browser."""

import json
import re
import shutil
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

import lkmnd
from tests.helpers import CONFIGS

pytestmark = pytest.mark.system
HOSTILE = "<script>window.ran=1</script> =1+1 *a* `b` {{< meta title >}}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The demo's codex, with a second data set whose name tries to be markup."""
    folder = tmp_path_factory.mktemp("codex")
    run = partial(subprocess.run, check=True, cwd=CONFIGS.parent)
    run([sys.executable, "-m", "codex.prepare", folder / "results"])
    (demo,) = (folder / "results").iterdir()
    odd = shutil.copytree(demo / "data", folder / "results/odd/data")
    (odd / "about.json").write_text(
        json.dumps({"name": HOSTILE, "description": f"{HOSTILE}\n```\n# x"})
    )
    run([sys.executable, "-m", "codex.build", folder / "results", folder / "site"])
    return folder


@pytest.mark.parametrize("width", [1280, 375])
def test_every_page_is_whole_and_asks_for_nothing_outside(site, width):
    from playwright.sync_api import sync_playwright

    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)
    )
    Thread(target=server.serve_forever, daemon=True).start()
    origin = f"http://127.0.0.1:{server.server_port}/"
    problems = []
    files = [*site.glob("site/*.html"), *site.glob("results/*/*/report.html")]
    assert len(files) == 21

    def gate(route):
        if route.request.url.startswith(origin):
            return route.continue_()
        problems.append(route.request.url)
        route.abort()

    with server, sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.route("**/*", gate)
        page.on("pageerror", problems.append)
        page.on("response", lambda response: response.ok or problems.append(response.url))
        for file in files:
            page.goto(origin + file.relative_to(site).as_posix())
            widths = page.evaluate("[...document.images].map(i => i.naturalWidth)")
            text = page.inner_text("body")
            assert all(widths) and (widths or file.stem == "index"), file
            assert not re.search(r"Warning|Traceback|\b(nan|NaN|None)\b|&#", text), file
            assert page.evaluate("document.documentElement.scrollWidth") <= width, file
            assert page.evaluate("window.ran") is None, file
            if file.parent.name == "site":
                assert page.inner_text("h1.title").endswith("?"), file
                assert page.locator(".lkmnd-lead").count(), file
            if file.stem == "speed":
                assert "myFM" in page.inner_text(".lkmnd-lead")
            if file.stem == "index":
                assert text.count(HOSTILE) == (3 if width > 1000 else 2)
        browser.close()
        server.shutdown()
    assert not problems


def test_the_overview_answers_from_the_stored_results(site):
    (demo,) = site.glob("results/movielens*")
    curves = lkmnd.load_results(demo / "replayed").curves
    curves = curves.query("population == 'all' and metric == 'NDCG@10'")
    best = curves.model[curves.value.idxmax()]
    cost = curves.query("model == @best").cost.iloc[0]
    loss = re.search(rf"{best} is ([\d.]+)% worse", (site / "site/index.html").read_text())
    assert float(loss[1]) == pytest.approx(100 * cost, abs=0.06)
