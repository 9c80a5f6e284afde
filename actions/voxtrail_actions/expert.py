"""Tools that find, segment and register."""

from voxtrail_actions.base import Action

EXPERT_ACTIONS: tuple[type[Action], ...] = ()
