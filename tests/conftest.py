import hypothesis
import numpy as np
import pytest
from click.testing import CliRunner

import lkmnd
from lkmnd.cli import mnd
from lkmnd.data.datasets import to_dataset
from lkmnd.data.demo import demo_log
from tests.helpers import matrix_of

hypothesis.settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(20)


@pytest.fixture(scope="session")
def movielens():
    """The demo's real ratings."""
    return demo_log()


@pytest.fixture(scope="session")
def ml_ratings(movielens):
    """The newest quarter of them, under the name that lenskit.testing asks for."""
    return movielens.to_frame(slice(75_000, None))


@pytest.fixture(scope="session")
def ml_100k(ml_ratings):
    return ml_ratings


@pytest.fixture(scope="session")
def ml_ds(movielens):
    return to_dataset(matrix_of(movielens.take(slice(75_000, None))))


@pytest.fixture
def frame():
    """A small generated log in which many users return."""
    return lkmnd.generate_log(3300, n_users=80, n_items=150, stay=0.3, seed=1).log.to_frame()


@pytest.fixture
def ratings_file(frame, tmp_path):
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    return tmp_path / "ratings.csv"


@pytest.fixture
def cli():
    """Run a command in this process, and check its exit status."""

    def run(*args, status=0):
        result = CliRunner().invoke(mnd, list(map(str, args)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes seconds, so tests of other things leave it out."""
    monkeypatch.setattr("lkmnd.report.page.write_page", lambda *_: None)
