"""What a reader outside the agent loop is told at the start: the same words that the loop would use."""

from voxtrail._agent import reader_info
from voxtrail._episode import EpisodeSettings
from voxtrail._study import Study
from voxtrail.backends import Reply, Request
from voxtrail_audit._reader_entries import ReaderInfo


class _OutsideReader:
    """Stands for a model that calls us, and so has the default profile: places are in frame pixels."""

    def reply(self, request: Request) -> Reply:
        raise TypeError("an outside reader is never asked")


def outside_reader(study: Study, settings: EpisodeSettings, name: str = "outside") -> ReaderInfo:
    """The prompts and tools. The reader's own settings are not known."""
    told = reader_info(_OutsideReader(), study, settings)
    return ReaderInfo(name=name, prompts=told.prompts, tools=told.tools)


def briefing(reader: ReaderInfo) -> str:
    return "\n\n".join(reader.prompts.values())
