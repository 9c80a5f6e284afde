"""The models that a gateway's operator offers, each under an id."""

import re
from collections.abc import Sequence

from voxtrail._agent import Model
from voxtrail._cli._model_options import load_model
from voxtrail._errors import VoxtrailError

_NAMED = re.compile(r"([\w.-]+)=(.+)", re.DOTALL)


def load_models(specs: Sequence[str], base_urls: Sequence[str] = (), profiles: Sequence[str] = ()) -> dict[str, Model]:
    """From `[ID=]SPEC`, `[ID=]URL` and `[ID=]FIELD=VALUE`, as typed on the command line."""
    named = [_split(text) for text in specs]
    ids = [model_id or spec for model_id, spec in named]
    urls = {_owner(model_id, ids, "--base-url ID=URL"): url for model_id, url in map(_split, base_urls)}
    fields: dict[str, list[str]] = {model_id: [] for model_id in ids}
    for text in profiles:
        model_id, setting = _split(text)
        if model_id not in ids:
            model_id, setting = None, text
        fields[_owner(model_id, ids, "--profile ID=FIELD=VALUE")].append(setting)

    offered: dict[str, Model] = {}
    for key, (model_id, spec) in zip(ids, named, strict=True):
        model = load_model(spec, urls.get(key), fields[key])
        # A spec can hold a path; a model's name never does.
        model_id = model_id or model.name
        if model_id in offered:
            raise VoxtrailError(f"Two models have the id {model_id!r}. Name each one: --model ID=SPEC.")
        offered[model_id] = model
    return offered


def _split(text: str) -> tuple[str | None, str]:
    named = _NAMED.fullmatch(text)
    return (named[1], named[2]) if named else (None, text)


def _owner(model_id: str | None, ids: list[str], form: str) -> str:
    if model_id is None and len(ids) == 1:
        return ids[0]
    if model_id is None or model_id not in ids:
        raise VoxtrailError(f"Say which model that is for: --model ID=SPEC {form}.")
    return model_id
