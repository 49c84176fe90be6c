import tracemalloc

import numpy as np

from rlwm.replay.shards import ROW, into_pieces


def test_a_piece_holds_no_more_memory_than_its_compressed_frames_need():
    frames = np.zeros((256, 210, 160, 1), np.uint8)
    tracemalloc.start()
    (piece,) = into_pieces(0, np.zeros(len(frames), ROW), frames)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < frames.nbytes / 100
    np.testing.assert_array_equal(piece.frames(), frames)
