import numpy as np

from evenhand.plugin import Floats


def log_odds(chances: Floats, nearest_to_certain: float = 1e-9) -> Floats:
    chances = chances.clip(nearest_to_certain, 1 - nearest_to_certain)
    return np.log(chances / (1 - chances))
