"""The loop of discover, name and learn, with a simulated person who names the groups.

Of 25 intents, a method is taught 10 examples of 15. The other training rows of the 25 arrive unlabelled, in
three rounds. In each, the method groups the rows that it rejects. The person gives each of the largest groups
the intent of most of its rows, and the method learns the whole group under that name, wrong rows included.
At the end it answers for held-out rows of all 25, where "unknown" counts as wrong.
"""

from collections import Counter

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from benchmarks.rivals import centroid
from benchmarks.vectors import Part, embedded
from twisard import OpenSetClassifier

INTENTS, TAUGHT, EXAMPLES, ROUNDS = 25, 15, 10, 3
GROUPS_NAMED = 5
"""In a round. Fifteen names in all leave room for five mistakes among the ten new intents."""
FEWEST_ROWS = 3
"""In a group that is worth a name."""
RATE = 0.05
HEIGHTS = np.linspace(0.05, 0.95, 19)
"""The cosine distances at which the rival may cut its tree."""


class Twisard:
    """The default model, with ``discover`` and ``partial_fit``."""

    def __init__(self, x: np.ndarray, y: np.ndarray, seed: int) -> None:
        self.model = OpenSetClassifier(RATE, random_state=seed).fit(embedded(x), y)

    def learn(self, x: np.ndarray, y: np.ndarray) -> None:
        self.model.partial_fit(embedded(x), y)

    def discover(self, x: np.ndarray) -> np.ndarray:
        return self.model.discover(embedded(x))

    def answer(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest intent, and whether it is accepted."""
        decision = self.model.decide(embedded(x))
        return decision.nearest, decision.accepted


class Centroids:
    """The cosine to class means, with average-linkage clustering of the rejected rows.

    The threshold rejects ``RATE`` of the learned rows, each left out of its mean. The tree is cut at the
    height that best recovers the intents of the first examples.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, seed: int) -> None:
        self.x, self.y = normalize(x), y
        tree = linkage(x, "average", "cosine")
        self.height = max(HEIGHTS, key=lambda h: adjusted_rand_score(y, fcluster(tree, h, "distance")))

    def learn(self, x: np.ndarray, y: np.ndarray) -> None:
        self.x, self.y = np.r_[self.x, normalize(x)], np.r_[self.y, y]

    def answer(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = {name: self.x[self.y == name].sum(axis=0) for name in np.unique(self.y)}
        left_out = (normalize([sums[name] for name in self.y] - self.x) * self.x).sum(axis=1)
        nearest, cosines = centroid(self.x, self.y, x)
        return nearest, cosines >= np.quantile(left_out, RATE)

    def discover(self, x: np.ndarray) -> np.ndarray:
        groups, rejected = np.full(len(x), -1), ~self.answer(x)[1]
        if rejected.sum() > 1:
            groups[rejected] = fcluster(linkage(x[rejected], "average", "cosine"), self.height, "distance")
        return groups


LEARNERS = {"twisard": Twisard, "centroid and agglomerative": Centroids}


def name_groups(groups: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the groups that the person names, and the name that each row gets."""
    names = np.full_like(truth, "")
    for group, size in Counter(groups[groups >= 0]).most_common(GROUPS_NAMED):
        if size >= FEWEST_ROWS:
            names[groups == group] = Counter(truth[groups == group]).most_common(1)[0][0]
    return np.flatnonzero(names != ""), names[names != ""]


def run_loop(learner: type, train: Part, held_out: Part, seed: int) -> dict[str, float]:
    """Percentages of the held-out rows, and the intents known at the end. A seed gives all the same rows."""
    random = np.random.default_rng(seed)
    intents = random.permutation(np.unique(train.y))[:INTENTS]
    rows = random.permutation(np.flatnonzero(np.isin(train.y, intents)))
    first = np.concatenate([rows[train.y[rows] == intent][:EXAMPLES] for intent in intents[:TAUGHT]])
    method, known = learner(train.x[first], train.y[first], seed), set(intents[:TAUGHT])
    for inbox in np.array_split(rows[~np.isin(rows, first)], ROUNDS):
        named, names = name_groups(method.discover(train.x[inbox]), train.y[inbox])
        if len(named):
            method.learn(train.x[inbox[named]], names)
            known.update(names)
    asked = np.isin(held_out.y, intents)
    nearest, accepted = method.answer(held_out.x[asked])
    right = nearest == held_out.y[asked]
    return {
        "accuracy": 100 * np.mean(right & accepted),
        "accuracy of the nearest intent": 100 * np.mean(right),
        "rejected": 100 * np.mean(~accepted),
        "intents known": len(known),
    }
