"""The member whose networks also read learned directions."""

import numpy as np

from besovnet.engines.sparse.directions.sampler import Directions
from besovnet.engines.sparse.directions.screening import Screen
from besovnet.engines.sparse.members.networks import Fold, Jobs, NetworkMember
from besovnet.engines.sparse.running.chain import ChainState
from besovnet.model.observations import StandardRows


class DirectionsMember(NetworkMember):
    """It joins only if projection pursuit beats the first networks, on the first fold."""

    rounds_waited = 1

    def blank(self, fold: int, data: StandardRows, shares_noise: bool = False) -> ChainState:
        assert self.own.features
        unset = Directions.at(np.zeros((self.own.directions, self.own.features.count)))
        return (
            super().blank(fold, data, shares_noise)._replace(directions=(unset,) * self.own.means)
        )

    def first_states(self, folds: list[Fold], jobs: Jobs) -> list[ChainState]:
        model, held, runners = self.own, folds[0].held, folds[0].runners
        if not (model.features and model.features.count > 1):
            return []
        screens = [Screen(model.features, model.likelihood, model.view(f.rows)) for f in folds]
        alike = [each for each in runners if len(each.state.networks) == model.means]
        networks = np.mean([each.fitted(held.inputs) for each in alike or runners], axis=0)
        if not screens[0].is_ahead(model.view(held), networks):
            return []
        return [
            self.blank(fold.number, fold.rows)._replace(directions=start)
            for fold, start in zip(folds, jobs([each.starts for each in screens]), strict=True)
        ]
