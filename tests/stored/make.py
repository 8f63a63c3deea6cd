"""
Store a results folder, a trained model of each kind, and what they gave.

    python -m tests.stored.make tests/stored/format-2

A folder is made once, when its format is released, and never again.
"""

import json
import pickle
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
from lenskit import Pipeline
from lenskit.data import ItemList, RecQuery
from lenskit.training import TrainingOptions

import lkmnd
from lkmnd.data.datasets import to_dataset
from lkmnd.models.saving.stored import MODEL_FORMAT
from lkmnd.study.choice import choose_model
from tests.helpers import CONFIGS, described, matrix_of, study

MODELS = {
    "fm-mcmc": "fm-mcmc:max_draws=3,time_features=true,implicit_features=true,"
    "item_attributes=genres",
    **{name: name for name in ("bmf", "time-mf", "hybrid-knn", "bpr", "plsa", "lda", "tfidf")},
    **{name: name for name in ("trending", "repeat", "time-knn")},
}


REPEATED_HISTORY = ItemList(
    [4, 5, 6, 7],
    rating=[5.0, 1.0, 4.0, 5.0],
    timestamp=np.array(["2012-01-01", "2012-01-01", "2013-06-01", "2013-07-01"], "datetime64[s]"),
    count=[3, 1, 1, 2],
)


def answers(model, model_format=MODEL_FORMAT):
    """
    The scores of a known user, an unknown one, and one who brings a history.

    From format 2 on, also those of a known user with another history, and with an empty one.
    """
    items = ItemList([0, 1, 2, 3, 999])
    history = ItemList([4, 5, 6], rating=[5.0, 1.0, 4.0])
    queries = [RecQuery(user_id=1), RecQuery(user_id=999), RecQuery(history_items=history)]
    if model_format >= 2:
        queries += [
            RecQuery(user_id=1, history_items=listed, query_time=datetime(2030, 1, 1))
            for listed in (REPEATED_HISTORY, ItemList([]))
        ]
    if isinstance(model, Pipeline):
        return [
            model.run("scorer", query=query, items=items).scores().tolist() for query in queries
        ]
    return [model(query, items).scores().tolist() for query in queries]


def main(folder):
    log = described(lkmnd.generate_log(300, n_users=25, n_items=30, stay=0.5).log)
    result = study(log, ["bias", "bpr"], history="1,all", folds=1, save_outputs=True)
    (folder / "models").mkdir(parents=True)
    result.save(folder / "results")
    (folder / "results/.lock").unlink(missing_ok=True)
    models = {name: choose_model(given).fresh() for name, given in MODELS.items()}
    models["bpr-tfidf"] = Pipeline.load_config(CONFIGS / "pipelines/bpr-tfidf.toml")
    for name, model in models.items():
        model.train(to_dataset(matrix_of(log)), TrainingOptions(rng=np.random.default_rng(0)))
        (folder / f"models/{name}.pkl").write_bytes(pickle.dumps(model))
    scores = {name: answers(model) for name, model in models.items()}
    expected = {
        "scores": scores,
        "values": result.curves.value.tolist(),
        "outputs": len(result.outputs),
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
