"""What a saved model consists of."""

import copy
import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from lenskit.data import ItemList, RecQuery

import lkmnd
from lkmnd.data.datasets import to_dataset
from lkmnd.models.registry import MODELS
from lkmnd.models.saving import format_1
from lkmnd.models.saving.plain import from_plain, to_plain
from lkmnd.study.choice import choose_model
from tests.helpers import described, fitted, matrix_of
from tests.stored import make

OURS = [name for name, entry in MODELS.items() if entry.path.startswith("lkmnd")]
FORMAT_1 = Path(make.__file__).parent / "format-1/models"


def names_in(saved):
    """Each class and function that a pickle names, as ``module:name``."""
    names = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}:{name}")
            return super().find_class(module, name)

    Spy(io.BytesIO(saved)).load()
    return names


class Annotated(lkmnd.BiasedSGDScorer):
    """A user's subclass, with state of its own."""

    note: pa.Array


@pytest.fixture(scope="module")
def data():
    log = lkmnd.generate_log(300, n_users=25, n_items=30, stay=0.5).log
    return to_dataset(matrix_of(described(log)))


@pytest.mark.parametrize("name", OURS)
def test_a_saved_model_is_a_public_name_and_plain_values(data, name):
    model = choose_model(make.MODELS[name]).fresh()
    model.train(data)
    expected = make.answers(model)
    saved = pickle.dumps(model)

    assert {path for path in names_in(saved) if not path.startswith("numpy")} == {
        "pkgutil:resolve_name"
    }
    assert MODELS[name].path.encode() in saved
    for other in pickle.loads(saved), copy.copy(model), copy.deepcopy(model):
        assert type(other) is type(model)
        assert other.config == model.config
        np.testing.assert_array_equal(make.answers(other), expected)


def test_an_untrained_model_keeps_its_settings():
    loaded = pickle.loads(pickle.dumps(lkmnd.BPRScorer(positives=4, epochs=7)))
    assert not loaded.is_trained()
    assert loaded.config == lkmnd.BPRConfig(positives=4, epochs=7)


def test_a_subclass_keeps_its_class_and_its_own_state(frame):
    model = fitted(Annotated, matrix_of(frame), epochs=1)
    model.note = pa.array(["mine"])
    loaded = pickle.loads(pickle.dumps(model))
    assert type(loaded) is Annotated
    assert loaded.note == model.note
    assert make.answers(loaded) == make.answers(model)


def test_a_slice_is_saved_without_the_values_around_it():
    kept = pa.array(["deleted", "kept", "deleted"])[1:2]
    assert b"deleted" not in to_plain(kept)
    assert from_plain(to_plain(kept), pa.Array) == kept


def test_a_model_from_a_later_release_is_refused():
    with pytest.raises(lkmnd.InputError, match="upgrade lkmnd"):
        lkmnd.BiasedSGDScorer().__setstate__({"format": 99})


@pytest.mark.parametrize("file", sorted(FORMAT_1.glob("*.pkl")), ids=lambda file: file.stem)
def test_format_1_loads_when_its_internal_classes_are_gone(file, monkeypatch):
    expected = make.answers(pickle.loads(file.read_bytes()))
    internal = {path for path in names_in(file.read_bytes()) if path.startswith("lkmnd")}
    internal = {path for path in internal if path.split(":")[1] not in lkmnd.__all__}
    for path in internal:
        module, name = path.split(":")
        monkeypatch.delattr(sys.modules[module], name)
    format_1.provide_old_classes.cache_clear()
    loaded = pickle.loads(file.read_bytes())
    monkeypatch.undo()
    np.testing.assert_array_equal(make.answers(loaded), expected)
    np.testing.assert_array_equal(make.answers(pickle.loads(pickle.dumps(loaded))), expected)


@pytest.mark.parametrize("name", ["bmf", "time-mf", "bpr", "plsa", "hybrid-knn", "tfidf"])
def test_format_1_treats_a_known_users_history_as_it_did(name):
    model = pickle.loads((FORMAT_1 / f"{name}.pkl").read_bytes())
    items = ItemList([0, 1, 2, 3])
    history = ItemList([4, 5, 6], rating=[5.0, 1.0, 4.0], timestamp=[10**9] * 3)

    def scores(user, history):
        return model(RecQuery(user_id=user, history_items=history), items).scores()

    takes_histories = name in ("hybrid-knn", "tfidf")
    expected = scores(None, history) if takes_histories else scores(1, None)
    np.testing.assert_array_equal(scores(1, history), expected)
    np.testing.assert_array_equal(scores(1, ItemList([])), scores(1, None))


@pytest.mark.system
@pytest.mark.parametrize("file", sorted(FORMAT_1.glob("*.pkl")), ids=lambda file: file.stem)
def test_format_1_loads_in_a_fresh_process(file):
    program = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))"
    subprocess.run([sys.executable, "-c", program, file], check=True)
