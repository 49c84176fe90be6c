"""The sizes of things. An encoding is a row of attributes for each slot, then the grid's cells."""

import math

# AGE counts the steps since the object was last seen, so 0 is visible. A hidden object keeps its
# last box. SHADE numbers its main colour. LEAN is the centre of mass less the box's centre, in
# half pixels, plus LEAN_ZERO.
AGE, SHADE, LEFT, TOP, WIDTH, HEIGHT, LEAN_X, LEAN_Y = range(8)
ATTRIBUTES = 8
VALUES = ATTRIBUTES - LEFT  # the attributes that are measured in pixels
SHADE_BITS = 4
SHADES = 2**SHADE_BITS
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
SUMMARY, DETAIL, OFFSET, CONTACT, BUSTLE = 9 + SHADE_BITS, 27, 7, 4, 3
RELATION = OFFSET + CONTACT + SUMMARY - 2
AGENT_NEIGHBOURS = 3


def grid_shape(frame_shape: tuple[int, ...]) -> tuple[int, int]:
    return math.ceil(frame_shape[0] / CELL), math.ceil(frame_shape[1] / CELL)


def encoding_size(slots: int, frame_shape: tuple[int, ...]) -> int:
    return slots * ATTRIBUTES + math.prod(grid_shape(frame_shape))


def action_code_size(action_count: int) -> int:
    return action_count + len(BUTTONS)


def overview_size(action_count: int, neighbours: int) -> int:
    return CONTEXT * action_code_size(action_count) + SUMMARY + neighbours * RELATION + BUSTLE


def object_input_size(neighbours: int) -> int:
    return SUMMARY + DETAIL + (1 + neighbours) * RELATION + (2 * OBJECT_REACH + 1) ** 2


def object_output_size(outcomes: int) -> int:
    """Each outcome's odds, centres, spreads and share of velocity; vanishing; shade; cells."""
    return outcomes * (1 + 2 * VALUES + 2) + 1 + SHADES + (2 * OBJECT_REACH + 1) ** 2


def feature_size(slots: int, action_count: int) -> int:
    around_avatar = DETAIL + RADAR_BINS**2 + (2 * AGENT_REACH + 1) ** 2 + 9
    around_avatar += AGENT_NEIGHBOURS * RELATION
    return slots * (SUMMARY + OFFSET) + around_avatar + 2 * action_code_size(action_count)
