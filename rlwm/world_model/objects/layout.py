"""The sizes of things. An encoding is a row of attributes for each slot, then the grid's cells."""

import math

# AGE counts the steps since the object was last seen, so 0 is visible. A hidden object keeps its
# last box. LEAN is the centre of mass less the box's centre, in half pixels, plus LEAN_ZERO.
AGE, LEFT, TOP, WIDTH, HEIGHT, LEAN_X, LEAN_Y = range(7)
ATTRIBUTES = 7
OLDEST = 255
LEAN_ZERO = 128
LARGEST_SIDE = 255  # Attributes are bytes.

CELL = 4  # pixels along a grid cell's side; a cell holds how many of its pixels are not floor
CONTEXT = 4  # frames in a state
OBJECT_REACH = 2  # cells that an object sees, and can clear, on each side
AGENT_REACH = 4  # cells that the agent sees on each side of the avatar
RADAR_BINS = 5

BUTTONS = ("UP", "DOWN", "LEFT", "RIGHT", "FIRE")
# Numbers that describe one object, as the functions of the same names in `views` make them.
SUMMARY, DETAIL, OFFSET = 9, 27, 7
IDENTITY = 4  # learned numbers that tell a neighbour which slot it is looking at


def grid_shape(frame_shape: tuple[int, ...]) -> tuple[int, int]:
    return math.ceil(frame_shape[0] / CELL), math.ceil(frame_shape[1] / CELL)


def encoding_size(slots: int, frame_shape: tuple[int, ...]) -> int:
    return slots * ATTRIBUTES + math.prod(grid_shape(frame_shape))


def action_code_size(action_count: int) -> int:
    return action_count + len(BUTTONS)


def object_input_size(neighbours: int) -> int:
    relations = (1 + neighbours) * (OFFSET + SUMMARY - 2 + IDENTITY)
    return SUMMARY + DETAIL + relations + (2 * OBJECT_REACH + 1) ** 2


def object_output_size(outcomes: int) -> int:
    """Each outcome's odds, centres, spreads and share of velocity; vanishing; cleared cells."""
    return outcomes * (1 + 2 * (ATTRIBUTES - 1) + 2) + 1 + (2 * OBJECT_REACH + 1) ** 2


def feature_size(slots: int, action_count: int) -> int:
    around_avatar = DETAIL + RADAR_BINS**2 + (2 * AGENT_REACH + 1) ** 2 + 9
    return slots * (SUMMARY + OFFSET) + around_avatar + 2 * action_code_size(action_count)
