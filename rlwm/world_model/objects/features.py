"""What the agent sees of a state."""

import tensorflow as tf

from rlwm.core.types import Array, Tensor
from rlwm.world_model.objects import views
from rlwm.world_model.objects.cells import Cells
from rlwm.world_model.objects.layout import AGENT_NEIGHBOURS, AGENT_REACH

_HIDDEN_WEIGHT = 0.25


def agent_features(
    history: Tensor, grid: Tensor, last_actions: Tensor, cells: Cells, screen: Array
) -> Tensor:
    """The avatar's surroundings, then each object as it is and as the avatar sees it. [B, n]

    Objects come last, so that a new slot only lengthens the vector.
    """
    size, objects = grid.shape[0], history[:, -1]
    places, seen = views.centre(objects), views.present(objects)
    offsets = places - places[:, :1]
    summaries = views.summary(history, screen)
    each = tf.concat([summaries, views.offset(offsets)], -1)
    each *= _HIDDEN_WEIGHT + (1 - _HIDDEN_WEIGHT) * seen
    parts = [
        views.detail(history[:, :, :1])[:, 0] / 2,
        views.relations(history, summaries, views.nearest(objects, 1, AGENT_NEIGHBOURS))[:, 0],
        views.radar(offsets[:, 1:], seen[:, 1:]),
        cells.values(grid, views.cells_around(places[:, 0], AGENT_REACH, cells.shape)) / 2,
        views.bearings(cells.loose(grid), places[:, 0]) / 2,
        tf.reshape(last_actions, [size, -1]),
        tf.reshape(each, [size, -1]),
    ]
    return tf.concat(parts, -1)
