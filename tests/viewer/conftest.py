from contextlib import ExitStack
from itertools import count

import pytest

from tests.viewer import helpers
from voxtrail._episode import Episode, EpisodeSettings
from voxtrail_actions.task import Question, Task


@pytest.fixture
def read(slicer, tmp_path):
    """Opens an episode on the warm Slicer, closing the one before."""
    numbers = count()
    with ExitStack() as open_now:

        def start(study, questions=None, on=slicer, **settings):
            open_now.close()
            task = Task(questions=questions or (Question(text="Which side?"),))
            folder = tmp_path / f"run{next(numbers)}"
            return open_now.enter_context(Episode(study, EpisodeSettings(task, **settings), folder, slicer=on))

        yield start


@pytest.fixture
def head(read):
    return read(helpers.study_of(helpers.head()))


@pytest.fixture(scope="session")
def chest_study():
    return helpers.chest()


@pytest.fixture
def chest(read, chest_study):
    return read(chest_study)
