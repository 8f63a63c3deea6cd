"""Each model's training, through ``train(Dataset)``, beside its peers."""

import numpy as np
import pandas as pd
import pytest
from lenskit.als import BiasedMFScorer
from lenskit.data import ItemList, RecQuery
from lenskit.knn import ItemKNNScorer
from lenskit.training import TrainingOptions

import lkmnd
from benchmarks import peers
from benchmarks.peers import EPOCHS
from lkmnd import Queries
from lkmnd.data.datasets import to_dataset
from lkmnd.data.matrix import Matrix
from lkmnd.kernels.threads import thread_count
from tests.helpers import described

NEIGHBOURS = 500
PATIENCE = 2e7
"""Past this many ratings times factors, myFM runs only two sweeps, and other slow peers none."""


def train(measure, job, model, data, who="lkmnd", **how):
    if who == "lkmnd":  # loads the kernels
        model.train(
            to_dataset(Matrix.from_log(described(lkmnd.generate_log(300).log), slice(None)))
        )
    measure(job, who, lambda: model.train(data, TrainingOptions(rng=0)), **how)
    if who == "lkmnd":
        measure.record(epochs=getattr(model.config, "epochs", None))
    return model


def rmse_of(model, work):
    return work.rmse(model.score_pairs(work.test.user_id, work.test.item_id, work.test.timestamp))


def ndcg_of(model, work):
    grid = model.score_grid(Queries.of_users(work.train.users.ids, 0), work.train.items)
    return work.ndcg(lambda user: grid(user, user + 1)[0])


def is_large(work, factors):
    return len(work.train) * factors > PATIENCE


@pytest.mark.parametrize(("job", "implicit"), [("fm-mcmc", False), ("fm-mcmc, implicit", True)])
@pytest.mark.parametrize("who", ["lkmnd", "myFM"])
def test_fm(measure, work, factors, job, implicit, who):
    if implicit and factors > 10:
        pytest.skip("myFM's blocks take too long")
    if who == "lkmnd":
        size = (len(work.train.users) + len(work.train.items)) * (factors + 16) * 4
        draws = int(np.clip(4e9 // size, 1, 32))
        model = lkmnd.BayesianFMScorer(
            embedding_size=factors, epochs=EPOCHS, implicit_features=implicit, max_draws=draws
        )
        return measure.record(rmse_of(train(measure, job, model, work.dataset), work))
    peer = peers.MyFM(work.train, factors, implicit=implicit)
    short = is_large(work, factors)
    measure(job, who, lambda: peer.fit(2 if short else EPOCHS), once=True)
    scaled = {"seconds": peer.seconds, "scaled": True}
    measure.record(scaled if short else work.rmse(peer.predict(work.test.u, work.test.i)))


@pytest.mark.parametrize("job", ["bmf", "time-mf"])
def test_mf(measure, work, factors, job):
    kind = lkmnd.BiasedSGDScorer if job == "bmf" else lkmnd.TimeAwareMFScorer
    model = train(measure, job, kind(embedding_size=factors, epochs=EPOCHS), work.dataset)
    measure.record(rmse_of(model, work))


def test_mf_cornac(measure, work, factors):
    peer = measure("bmf", "Cornac", peers.Cornac(work.train, factors).fit)
    measure.record(work.rmse(peer.predict(work.test.u, work.test.i)))


def test_mf_surprise(measure, work, factors):
    from surprise import SVD

    if is_large(work, factors):
        pytest.skip("Surprise holds each rating as Python objects, and is not the fastest peer")
    data = peers.surprise_trainset(work.train)
    model = SVD(factors, EPOCHS, lr_all=0.01, reg_all=0.05)
    measure("bmf", "Surprise", lambda: model.fit(data))
    measure.record(
        work.rmse([model.predict(*pair).est for pair in zip(work.test.u, work.test.i, strict=True)])
    )


def test_mf_lenskit(measure, work, factors):
    if is_large(work, factors):
        pytest.skip("LensKit's ALS is not the fastest peer")
    model = train(measure, "bmf", BiasedMFScorer(embedding_size=factors), work.dataset, "LensKit")
    users = model.users.numbers(work.test.user_id)
    items = model.items.numbers(work.test.item_id)
    products = np.einsum("nk,nk->n", model.user_embeddings[users], model.item_embeddings[items])
    biases = model.bias.global_bias + model.bias.user_biases[users] + model.bias.item_biases[items]
    measure.record(work.rmse(biases + products))


@pytest.mark.parametrize("who", ["lkmnd", "similaripy", "LensKit"])
def test_knn(measure, work, who):
    if who == "similaripy":
        from similaripy import cosine

        by_item = work.sparse.T.tocsr()
        settings = {"k": NEIGHBOURS, "verbose": False, "format_output": "csr"}
        measure("hybrid-knn", who, lambda: cosine(by_item, num_threads=thread_count(), **settings))
        return
    model = ItemKNNScorer(save_nbrs=NEIGHBOURS)
    if who == "lkmnd":  # Pearson times Ochiai is the counterpart of LensKit's cosine
        model = lkmnd.HybridItemKNNScorer(save_nbrs=NEIGHBOURS, structural_term="ochiai")
    train(measure, "hybrid-knn", model, work.dataset, who)
    test = work.test.reset_index()[lambda rows: rows.u % max(len(work.train.users) // 2000, 1) == 0]
    scores = pd.Series(np.nan, test.index)
    for user, rows in test.groupby("user_id"):
        query = RecQuery(user_id=user, history_items=work.dataset.user_row(user))
        scores[rows.index] = model(query, ItemList(rows.item_id.to_numpy())).scores()
    measure.record(work.rmse(scores.fillna(work.train.ratings.mean()).to_numpy(), test.index))


@pytest.mark.parametrize("who", ["lkmnd", "scikit-learn"])
def test_plsa(measure, work, factors, who):
    """NMF with the Kullback-Leibler loss and multiplicative updates is the same model."""
    from sklearn.decomposition import NMF

    if who == "lkmnd":
        model = lkmnd.PLSAScorer(embedding_size=factors, epochs=EPOCHS, positives="all")
        return measure.record(ndcg_of(train(measure, "plsa", model, work.dataset), work))
    if is_large(work, factors):
        pytest.skip("scikit-learn's NMF takes minutes")
    ones = work.sparse.astype(bool).astype(np.float32)
    model = NMF(
        factors, init="random", solver="mu", beta_loss=1, max_iter=EPOCHS, tol=0, random_state=0
    )
    users = measure("plsa", who, lambda: model.fit_transform(ones))
    measure.record(work.ndcg(lambda user: users[user] @ model.components_))


def test_lda(measure, work):
    if len(work.train) > 200_000:
        pytest.skip("scikit-learn's LDA is slow, and is all that would be timed")
    measure.record(
        ndcg_of(train(measure, "lda", lkmnd.LDAScorer(positives="all"), work.dataset), work)
    )


@pytest.mark.parametrize("who", ["lkmnd", "scikit-learn"])
def test_tfidf(measure, work, who):
    """Training on made-up genres, and scoring the held-out pairs."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize

    matrix = described(work.train)
    test = work.test
    data = to_dataset(matrix)
    texts = list(map(" ".join, matrix.items.attributes["genres"].to_pylist()))

    def ours():
        model = lkmnd.TFIDFScorer()
        model.train(data)
        return model.score_pairs(test.user_id, test.item_id)

    def theirs():
        vectors = TfidfVectorizer().fit_transform(texts)
        weights = work.sparse.copy()
        weights.data = 1 + (weights.data - weights.data.mean()) / weights.data.std()
        return normalize(weights @ vectors)[test.u].multiply(vectors[test.i]).sum(axis=1)

    measure("tfidf", who, ours if who == "lkmnd" else theirs)
