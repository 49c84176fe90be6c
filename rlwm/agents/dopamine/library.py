"""Dopamine's modules, imported quietly, or an error that says how to install them."""

from rlwm.agents.dopamine.config import missing_extra
from rlwm.core.runtime import banners_hidden

try:
    with banners_hidden():  # Its `gym` prints a notice.
        import jax
        from dopamine.jax import networks
        from dopamine.jax.agents.dqn import dqn_agent
        from dopamine.jax.agents.rainbow import rainbow_agent
        from dopamine.replay_memory.circular_replay_buffer import ReplayElement
except ImportError as error:
    raise missing_extra(f"it cannot be imported ({error})") from error

__all__ = ["ReplayElement", "dqn_agent", "jax", "networks", "rainbow_agent"]
