"""A mark for tensor functions whose Python control flow never depends on a tensor."""

import tensorflow as tf

# AutoGraph would rewrite their source to no purpose, which adds seconds to each start.
traced_as_written = tf.autograph.experimental.do_not_convert
