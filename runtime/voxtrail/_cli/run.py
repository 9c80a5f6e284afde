"""`voxtrail run`"""

import sys
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ValidationError

from voxtrail._cli import _model_options as options
from voxtrail._cli._shared import JsonOption, SlicerOption, new_app, print_json, printable
from voxtrail._errors import VoxtrailError
from voxtrail_actions.task import Budget, Question, Task, Track

if TYPE_CHECKING:
    from voxtrail_audit import Trajectory

app = new_app()


@app.command("run")
def run_command(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="A folder, a file or a zip.")],
    question: Annotated[str, typer.Option(metavar="TEXT", help="What to ask.")],
    model: options.ModelOption,
    option: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="One of the choices. Repeatable.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The trajectory's folder. Default: a new one under runs.")
    ] = None,
    track: Annotated[Track, typer.Option(help="viewer: look and measure. tools: also find and segment.")] = "viewer",
    allow: Annotated[
        list[str] | None, typer.Option(metavar="ACTION", help="Narrow the track to these actions. Repeatable.")
    ] = None,
    base_url: options.BaseUrlOption = None,
    profile: options.ProfileOption = None,
    max_rounds: options.MaxRoundsOption = None,
    max_actions: options.MaxActionsOption = None,
    max_seconds: options.MaxSecondsOption = None,
    max_tokens: options.MaxTokensOption = None,
    max_cost: options.MaxCostOption = None,
    blind: Annotated[bool, typer.Option("--blind", help="Send the model no images, as a control.")] = False,
    case: Annotated[str | None, typer.Option(help="A label for the log. The model never sees it.")] = None,
    slicer: SlicerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have a model read one study. Exits 1 if the provider or Slicer fails."""
    from voxtrail._agent import read_study
    from voxtrail._episode import EpisodeSettings
    from voxtrail._slicer import start_slicer
    from voxtrail._studies import open_study

    try:
        task = Task(questions=(Question(text=question.strip(), options=tuple(option or ())),))
        budget = Budget(
            max_rounds=options.rounds_for(model, max_rounds),
            max_actions=max_actions,
            max_seconds=max_seconds,
            max_tokens=max_tokens,
            max_cost_usd=max_cost,
        )
    except ValidationError as error:
        problem = error.errors()[0]
        about = str(problem["loc"][0]).replace("text", "question") if problem["loc"] else "question"
        raise VoxtrailError(f"{about}: {problem['msg']}.") from None
    allowed = tuple(name.strip() for names in allow for name in names.split(",")) if allow else None
    settings = EpisodeSettings(task, track, allowed, budget=budget, case=case)
    out = out or Path("runs", f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{token_hex(2)}")

    # Slicer starts while the study and the model are being loaded.
    with start_slicer(slicer, wait=False) as started:
        opened = open_study(study)
        backend = options.load_model(model, base_url, profile)
        read_study(opened, settings, backend, out, slicer=started, send_images=not blind)
    for series in opened.series:
        for warning in series.info.warnings:
            print(printable(f"Warning: {series.info.id} ({series.info.sequence}): {warning}"), file=sys.stderr)
    report_episode(out, as_json=as_json)


def report_episode(directory: Path, *, as_json: bool) -> None:
    """Prints how an episode ended, from its log. Exits 1 if that was through no fault of the model's."""
    from voxtrail._agent.spending import total_usage
    from voxtrail._cli.verify import describe
    from voxtrail_audit import read_trajectory, verify

    trajectory, verification = read_trajectory(directory), verify(directory)
    ending, usage = trajectory.outcome, total_usage(turn.usage for turn in trajectory.turns)
    outcome, detail = (ending.outcome, ending.detail) if ending else ("infrastructure", "The log has no outcome.")
    if as_json:
        print_json(
            {
                "outcome": outcome,
                "detail": detail,
                "answer": trajectory.answer and trajectory.answer.model_dump(mode="json"),
                "verification": verification.status,
                "directory": str(directory),
                "rounds": len(trajectory.turns),
                "actions": len(trajectory.actions),
                "usage": usage.model_dump(mode="json"),
                "warnings": {series.id: series.warnings for series in trajectory.header.series if series.warnings},
            }
        )
    else:
        turns = len(trajectory.turns)
        cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
        tokens = f", {usage.input_tokens} tokens in, {usage.output_tokens} out, {cost}" if usage.input_tokens else ""
        lines = [
            *_answer_lines(trajectory),
            ("Outcome", f"{outcome}. {detail}" if detail else outcome),
            ("Used", f"{turns} turn{'s' * (turns != 1)}{tokens}"),
            ("Record", describe(verification).partition("\n")[0]),
            ("Folder", str(directory)),
        ]
        for name, text in lines:
            # Indented, so that no line of a model's can pass for one of ours.
            print(f"{name + ':':<10}{printable(text)}".replace("\n", "\n" + " " * 10))
    if outcome in ("provider", "infrastructure") or verification.status != "sealed":
        raise VoxtrailError(detail or f"The trajectory is {verification.status}.")


def _answer_lines(trajectory: "Trajectory") -> list[tuple[str, str]]:
    if not (answer := trajectory.answer):
        return [("Answer", "none")]
    several = len(trajectory.header.task.questions) > 1
    lines = [("Answer", f"{key}: {text}" if several else text) for key, text in answer.answers.items()]
    lines += [("Reason", answer.rationale)] if answer.rationale else []
    for piece in (trajectory.evidence[evidence_id] for evidence_id in answer.evidence):
        point = ", ".join(f"{mm:.1f}" for mm in piece.point_ras)
        lines.append(("Evidence", f"{piece.id} {piece.kind} {piece.label!r} at RAS ({point})"))
    return lines
