"""What always giving the commonest answer scores."""

from collections import Counter
from collections.abc import Sequence

from voxtrail._errors import VoxtrailError
from voxtrail_actions.base import Value
from voxtrail_bench._suite import Case


class CommonestAnswer(Value):
    answer: str
    right: int
    of: int
    accuracy: float


class BlindScores(Value):
    cases: int
    task: float
    case_exact: float
    questions: dict[str, CommonestAnswer]


def commonest_answers(cases: Sequence[Case]) -> dict[str, str]:
    """By question id. A tie goes to the first in the alphabet, so the order of the cases does not matter."""
    counts = Counter(pair for case in cases for pair in case.labels.items())
    commonest = dict(sorted(counts, key=lambda pair: (-counts[pair], pair), reverse=True))
    return {key: commonest[key] for key, _ in counts}


def right_answers(case: Case, answers: dict[str, str]) -> int:
    return sum(answers[key] == label for key, label in case.labels.items())


def blind_scores(cases: Sequence[Case]) -> BlindScores:
    cases = [case for case in cases if case.labels]
    if not cases:
        raise VoxtrailError("No case has a label, so there is no commonest answer.")
    answers = commonest_answers(cases)
    questions = {}
    for key, answer in answers.items():
        labels = [case.labels[key] for case in cases if key in case.labels]
        right = labels.count(answer)
        questions[key] = CommonestAnswer(answer=answer, right=right, of=len(labels), accuracy=right / len(labels))
    return BlindScores(
        cases=len(cases),
        task=sum(each.right for each in questions.values()) / sum(each.of for each in questions.values()),
        case_exact=sum(right_answers(case, answers) == len(case.labels) for case in cases) / len(cases),
        questions=questions,
    )
