"""The agent loop: a model reads an episode."""

from voxtrail._agent.asking import ask, ask_point
from voxtrail._agent.loop import Agent
from voxtrail._agent.prompts import observation_text, reader_info
from voxtrail._agent.reading import read_study, settings_for
from voxtrail._agent.schemas import tool_schemas
from voxtrail._backends.loading import load_backend
from voxtrail._backends.model import Model

__all__ = [
    "Agent",
    "Model",
    "ask",
    "ask_point",
    "load_backend",
    "observation_text",
    "read_study",
    "reader_info",
    "settings_for",
    "tool_schemas",
]
