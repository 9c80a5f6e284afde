"""Keeps a long conversation within a model's limits on images and tokens."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from voxtrail._backends.profiles import Profile
from voxtrail.backends import Image, Message, Prompt, Reply, Result

#: Both err on the high side for every family.
_CHARACTERS_PER_TOKEN = 3
_PATCH_PX = 28
#: Trimming goes well below the limit. Each trim changes the prompt's prefix and so loses the provider's cache.
_TRIM_TO = 0.7
_SHORT_RESULT = 100


class Context:
    """Old images go first, those with evidence on them last; then old results are cut short. Nothing comes back."""

    def __init__(self, profile: Profile, fixed_characters: int) -> None:
        self.messages: list[Message] = []
        self.frames_dropped: list[str] = []
        self.results_shortened: list[str] = []
        self._profile = profile
        self._fixed_characters = fixed_characters

    @property
    def images(self) -> list[Image]:
        return _images_in(self.messages)

    def trim(self, frames_with_evidence: Collection[str]) -> None:
        if self._load() <= 1:
            return
        first_unread = max((at + 1 for at, sent in enumerate(self.messages) if isinstance(sent, Reply)), default=0)
        seen = [image.frame for image in _images_in(self.messages[:first_unread])]
        for frame in seen:
            if frame not in frames_with_evidence and self._load() > _TRIM_TO:
                self._drop(frame)
        if self._token_load() > 1:
            for at in range(first_unread):
                if self._token_load() > _TRIM_TO:
                    self._shorten(at)
        for image in self.images[:-1]:
            if self._load() > 1:
                self._drop(image.frame)

    def _load(self) -> float:
        """The fullest of the limits, as a fraction."""
        images, profile = self.images, self._profile
        image_bytes = sum(len(image.png) for image in images)
        return max(len(images) / profile.max_images, image_bytes / profile.max_image_bytes, self._token_load())

    def _token_load(self) -> float:
        characters = self._fixed_characters + sum(map(_characters, self.messages))
        patches = sum(math.ceil(image.width / _PATCH_PX) * math.ceil(image.height / _PATCH_PX) for image in self.images)
        return (characters / _CHARACTERS_PER_TOKEN + patches) / self._profile.context_tokens

    def _drop(self, frame: str) -> None:
        for at, message in enumerate(self.messages):
            if isinstance(message, Prompt | Result) and any(image.frame == frame for image in message.images):
                self.messages[at] = replace(
                    message,
                    text=f"{message.text}\n[{frame} is no longer shown; places on it still work.]",
                    images=tuple(image for image in message.images if image.frame != frame),
                )
        self.frames_dropped.append(frame)

    def _shorten(self, at: int) -> None:
        result = self.messages[at]
        if isinstance(result, Result) and result.call.id not in self.results_shortened:
            short = result.text.partition("\n")[0][:_SHORT_RESULT] + " [...]"
            if len(short) < len(result.text):
                self.messages[at] = replace(result, text=short)
                self.results_shortened.append(result.call.id)


def _images_in(messages: Sequence[Message]) -> list[Image]:
    return [image for message in messages if not isinstance(message, Reply) for image in message.images]


def _characters(message: Message) -> int:
    if isinstance(message, Reply):
        calls = sum(len(call.name) + len(json.dumps(call.arguments)) for call in message.calls)
        return len(message.text) + len(message.reasoning) + calls
    return len(message.text)
