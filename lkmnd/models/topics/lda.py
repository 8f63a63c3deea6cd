"""The ``lda`` component."""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import digamma

from lkmnd.data.window import Window
from lkmnd.kernels import Floats
from lkmnd.models.topics.base import TopicScorer, topic_table
from lkmnd.models.topics.config import LDAConfig
from lkmnd.models.training.positives import positive_rows
from lkmnd.models.training.repeats import Weighting

_USER_STEPS = 20
"""The most variational updates of a user in one pass."""


class LDAScorer(TopicScorer):
    """
    Latent Dirichlet allocation, fitted by scikit-learn's batch variational Bayes.

    Users are the documents and their positive items the words. Only the two fitted distributions
    are kept. See :class:`~lkmnd.models.topics.base.TopicScorer` for the score.

    Args:
        config: An :class:`~lkmnd.LDAConfig`; or give its settings as keywords.

    Example:
        The likeliest item of each topic::

            model = lkmnd.LDAScorer(embedding_size=20)
            model.train(split.train)
            model.items.ids(model.topic_items.argmax(axis=1))
    """

    config: LDAConfig

    def fit(self, window: Window, rng: np.random.Generator) -> None:
        from sklearn.decomposition import LatentDirichletAllocation

        self._forget()
        config = self.config
        matrix = window.matrix
        self.weighting = Weighting.of(matrix, config.repeats)
        liked = positive_rows(matrix, config.positives, self.weighting)
        counts = np.ones(len(liked)) if liked.weights is None else liked.weights.astype(np.float64)
        documents = csr_matrix(
            (counts, liked.item_codes.copy(), liked.user_starts.copy()),
            shape=(len(liked.users), len(liked.items)),
        )
        model = LatentDirichletAllocation(
            n_components=config.embedding_size,
            doc_topic_prior=config.user_prior,
            topic_word_prior=config.item_prior,
            max_iter=config.epochs,
            max_doc_update_iter=_USER_STEPS,
            n_jobs=1,  # its random starts depend on how users are shared among jobs
            random_state=int(rng.integers(2**32)),
        )
        with np.errstate(all="ignore"):  # the perplexity of no words
            mixtures = model.fit_transform(documents)

        topic_sizes = model.components_.sum(axis=1)
        self.user_rows = topic_table(mixtures)
        self.item_rows = topic_table(model.components_.T / topic_sizes)
        has_no_positive = np.append(liked.user_counts, 0) == 0
        self.user_rows[has_no_positive, : len(topic_sizes)] = topic_sizes / topic_sizes.sum()
        self._adopt(matrix)

    def _topic_weights(self, counts: Floats) -> Floats:
        return np.asarray(np.exp(digamma(counts + self.config.user_prior)))

    def _mixtures(self, counts: Floats) -> Floats:
        return super()._mixtures(counts + np.float32(self.config.user_prior))
