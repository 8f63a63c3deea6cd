"""The ``lda`` component."""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import digamma

from lkmnd.data.window import Window
from lkmnd.kernels import Floats
from lkmnd.models.topics.base import TopicScorer, topic_table
from lkmnd.models.topics.config import LDAConfig
from lkmnd.models.training.positives import positive_rows

_USER_STEPS = 20
"""The most variational updates of a user in one pass."""


class LDAScorer(TopicScorer):
    """
    Latent Dirichlet allocation, fitted by scikit-learn's batch variational Bayes.

    Users are the documents and their positive items the words. Only the two fitted distributions
    are kept. See :class:`~lkmnd.models.topics.base.TopicScorer` for the score.
    """

    config: LDAConfig

    def fit(self, window: Window, rng: np.random.Generator) -> None:
        matrix = window.matrix
        from sklearn.decomposition import LatentDirichletAllocation

        self._forget()
        config, liked = self.config, positive_rows(matrix, self.config.positives)
        cells = (np.ones(len(liked)), liked.item_codes.copy(), liked.user_starts.copy())
        model = LatentDirichletAllocation(
            config.embedding_size,
            doc_topic_prior=config.user_prior,
            topic_word_prior=config.item_prior,
            max_iter=config.epochs,
            max_doc_update_iter=_USER_STEPS,
            n_jobs=1,  # its random starts depend on how users are shared among jobs
            random_state=int(rng.integers(2**32)),
        )
        with np.errstate(all="ignore"):  # the perplexity of no words
            mixtures = model.fit_transform(csr_matrix(cells, (len(liked.users), len(liked.items))))
        sizes = model.components_.sum(axis=1)
        self.user_rows, self.item_rows = (
            topic_table(mixtures),
            topic_table(model.components_.T / sizes),
        )
        self.user_rows[np.append(liked.user_counts, 0) == 0, : len(sizes)] = sizes / sizes.sum()
        self._adopt(matrix)

    def _weights(self, counts: Floats) -> Floats:
        return np.asarray(np.exp(digamma(counts + self.config.user_prior)))

    def _mixture(self, counts: Floats) -> Floats:
        return super()._mixture(counts + np.float32(self.config.user_prior))
