import math

import numpy as np
import pytest

from rlwm.world_model.objects.poses import pose, pose_odds

AVATAR_KIND, OTHER_KIND = 1, 2


def blob(width, height, area, *, kind=AVATAR_KIND, left=10, top=20):
    return np.array([kind, left, top, left + width, top + height, area], np.int32)


def odds_after(own, others):
    """Tracking gave the avatar each of `own`, and was elsewhere for each of `others`."""
    boxes = [sighting[1:5] for sighting in own] + [[0, 0, 1, 1]] * len(others)
    return pose_odds(np.array(own + others), np.array(boxes), AVATAR_KIND)


def test_a_pose_is_a_size_and_an_area_wherever_the_sprite_is():
    assert pose(blob(4, 6, 20)) == pose(blob(4, 6, 20, left=70, top=3))
    assert len({pose(blob(*shape)) for shape in [(4, 6, 20), (6, 4, 20), (4, 6, 21)]}) == 3


def test_odds_are_the_ratio_of_sightings_with_three_added_to_each_side():
    standing, crawling, unseen = blob(4, 6, 20), blob(6, 2, 10), blob(5, 5, 25)
    odds = odds_after([standing] * 9, [standing] + [crawling] * 3)
    assert odds[pose(standing)] == pytest.approx(math.log(12 / 4))
    assert odds[pose(crawling)] == pytest.approx(math.log(3 / 6))
    assert odds[pose(unseen)] == 0


def test_no_pose_is_surer_than_two_nats():
    standing, crawling = blob(4, 6, 20), blob(6, 2, 10)
    odds = odds_after([standing] * 100, [crawling] * 100)
    assert (odds[pose(standing)], odds[pose(crawling)]) == (2, -2)


def test_sprites_of_another_kind_do_not_count_against_a_pose():
    standing = blob(4, 6, 20)
    odds = odds_after([standing] * 3, [blob(4, 6, 20, kind=OTHER_KIND)] * 50)
    assert odds[pose(standing)] == pytest.approx(math.log(6 / 3))
