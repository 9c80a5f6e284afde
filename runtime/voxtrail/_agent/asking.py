"""One bare question about one image, outside any episode."""

import io
import re
from dataclasses import dataclass

from voxtrail._agent.pointing import Canvas, describe_pointing
from voxtrail._backends.model import Model, NothingLeft, as_model
from voxtrail.backends import Backend, Prompt, ProviderError, Reply, Request

_NUMBER = r"(-?\d{1,6}(?:\.\d+)?)"
_PAIR = re.compile(rf"[\[(]\s*{_NUMBER}\s*,\s*{_NUMBER}\s*[\])]|^\s*{_NUMBER}\s*[, ]\s*{_NUMBER}\s*\.?\s*$")


@dataclass(frozen=True)
class Pointed:
    #: In pixels of the PNG as it was given; None if the reply holds no point.
    xy: tuple[float, float] | None
    reply: Reply


def ask(backend: Backend, question: str, png: bytes | None = None, *, system: str = "") -> Reply:
    """The answer is in `.text`. Retries as an episode does, and raises `ProviderError` when that is of no use."""
    model = as_model(backend)
    images = (canvas_for(png, model).image("f1", png),) if png else ()
    try:
        return model.reply(Request(system, (Prompt(question, images),)))
    except NothingLeft:
        raise ProviderError("A script cannot answer a question.") from None


def ask_point(backend: Backend, question: str, png: bytes) -> Pointed:
    """Asks, in the model's own convention, for the one point that `question` describes."""
    model = as_model(backend)
    form = "[x, y]" if model.profile.order == "xy" else "[y, x]"
    reply = ask(model, f"{question}\nReply with only the point, as {form}: {describe_pointing(model.profile)}.", png)
    xy = point_in(reply.text, y_first=model.profile.order == "yx")
    return Pointed(canvas_for(png, model).to_frame(*xy) if xy else None, reply)


def point_in(text: str, *, y_first: bool) -> tuple[float, float] | None:
    """The last point written, as x and y in the writer's own units."""
    xs, ys = (re.findall(rf"""\b{axis}["']?\s*[:=]\s*["']?{_NUMBER}""", text, re.IGNORECASE) for axis in "xy")
    if xs and ys:
        return float(xs[-1]), float(ys[-1])
    if not (pairs := _PAIR.findall(text)):
        return None
    first, second = (float(number) for number in pairs[-1] if number)
    return (second, first) if y_first else (first, second)


def canvas_for(png: bytes, model: Model) -> Canvas:
    from PIL import Image

    return Canvas.fit(*Image.open(io.BytesIO(png)).size, model.profile)
