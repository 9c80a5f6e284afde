"""A reviewer at the real study: taking over from a step, or reading it before seeing the answer.

Either is an episode of its own. The reviewed trajectory is only ever read.
"""

from voxtrail._episode import EpisodeSettings
from voxtrail._errors import VoxtrailError
from voxtrail._gateway.errors import Conflict, NotFound, Unusable
from voxtrail._gateway.hosted import HostedEpisode
from voxtrail._logging import get_logger
from voxtrail._revisit import is_study_of, show_like
from voxtrail._study import Study
from voxtrail._web.desk import Desk
from voxtrail._web.room import Room
from voxtrail_actions.evidence import SubmitAnswer
from voxtrail_audit import Trajectory, TrajectoryError, read_trajectory
from voxtrail_audit._entries import ActionEntry, Parent
from voxtrail_audit._reviews import NotReviewable, OwnAnswer, add_review, read_reviews, require_reviewable

_log = get_logger(__name__)


def find_study(room: Room, trajectory: Trajectory) -> Study:
    """By its voxels. The case label only says where to look first."""
    case, catalog = trajectory.header.case or "", room.gateway.studies
    names = room.study_names()
    sizes = [info.size for info in trajectory.header.series]
    named = [study for study, name in names.items() if case and (study == case or name.startswith(case))]
    # With no series opened there is no fingerprint, and any study of the same size would pass.
    for study_id in dict.fromkeys([*named, *(names if trajectory.series else ())]):
        try:
            if [info.size for info in catalog.series(study_id)] == sizes:
                study = catalog.open(study_id)
                if is_study_of(trajectory, study):
                    return study
        except VoxtrailError as error:
            _log.warning("a study was passed over", study=study_id, error=str(error))
    raise NotFound("None of this gateway's studies is the one that was read. Ask its operator to add it to --studies.")


def _title(room: Room, trajectory: Trajectory) -> str:
    return room.case_name(trajectory.header.case) or "Study reading"


class _Repeater:
    """Performs a trajectory's actions again, going on with its own masks and transforms."""

    def __init__(self, trajectory: Trajectory) -> None:
        self._trajectory = trajectory
        self._repeating: ActionEntry | None = None

    def settle(self, name: str, blob: bytes) -> bytes:
        stored = self._repeating.blobs.get(name) if self._repeating else None
        return self._trajectory.blob(stored) if stored else blob

    def repeat(self, hosted: HostedEpisode, step: int) -> str:
        """Gives a notice if the viewer is not exactly as it was."""
        actions = self._trajectory.actions[:step]
        if self._trajectory.header.protocol is not None:
            if tiles := [tile for action in actions for frame in action.frames for tile in frame.tiles[:1]]:
                tile, rect = tiles[-1], tiles[-1].rect
                show_like(hosted.episode, tile, tile.to_ras(rect.x + rect.width / 2, rect.y + rect.height / 2), None)
            return (
                "This reading used other actions than the standard ones, so its marks and outlines are not drawn here."
            )
        notice = ""
        try:
            for number, action in enumerate(actions, 1):
                if not action.ok or action.name == SubmitAnswer.name:
                    continue
                self._repeating = action
                seen = hosted.perform(action.name, action.arguments, actor="program")
                if not seen.ok:
                    return f"Step {number} could not be repeated, so the viewer is as it was before it. {seen.text}"
                if [frame.info.pixels_sha256 for frame in seen.frames] != [f.pixels_sha256 for f in action.frames]:
                    notice = notice or f"From step {number} on, the pictures differ from those that the reader saw."
        finally:
            self._repeating = None
        return notice


def take_over(room: Room, record_id: str, step: int, reviewer: str) -> Desk:
    trajectory = room.archive.read(record_id)
    if trajectory.verification.status == "corrupt":
        raise Conflict("This record is corrupt, so its steps cannot be trusted to rebuild the viewer.")
    records = [record for record in trajectory.records if record.entry.kind == "action"]
    if not 1 <= step <= len(records):
        raise Unusable(f"This reading has {len(records)} steps.")
    header, repeater = trajectory.header, _Repeater(trajectory)
    hosted = room.gateway.episodes.open(
        find_study(room, trajectory),
        EpisodeSettings(header.task, track="tools", case=header.case, sheet_px=header.sheet_px),
        reader=reviewer,
        actor="person",
        parent=Parent(line_sha256=records[step - 1].line_sha256, step=step),
        settle=repeater.settle,
    )
    desk = Desk(hosted, "take_over", title=_title(room, trajectory), person=reviewer, origin=record_id)
    desk.notice = repeater.repeat(hosted, step)
    return desk


def read_first(room: Room, record_id: str, reviewer: str) -> Desk:
    """The desk holds the study and the questions, and nothing that the reviewed reader did."""
    trajectory = room.archive.read(record_id)
    require_reviewable(trajectory)
    if any(review.entry.reviewer.casefold() == reviewer.casefold() for review in read_reviews(trajectory).sound):
        raise Conflict(f"{reviewer} has already answered or reviewed this reading, and so cannot answer it unseen.")

    def keep_answer(desk: Desk) -> None:
        own = read_trajectory(desk.hosted.directory)
        assert own.answer is not None and own.seal is not None
        try:
            add_review(trajectory, OwnAnswer(reviewer=reviewer, answer=own.answer, reading_sha256=own.seal.line_sha256))
        except (TrajectoryError, OSError) as error:
            _log.error("a reviewer's answer was not added", error=str(error))
            cause = str(error) if isinstance(error, NotReviewable) else "The server's log says why."
            desk.notice = f"Your reading is saved, but its answer could not be added to the reviews. {cause}"

    header = trajectory.header
    settings = EpisodeSettings(header.task, track=header.track, case=header.case)
    hosted = room.gateway.episodes.open(find_study(room, trajectory), settings, reader=reviewer, actor="person")
    title = _title(room, trajectory)
    return Desk(hosted, "own_answer", title=title, person=reviewer, origin=record_id, on_answer=keep_answer)
