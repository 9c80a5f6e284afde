"""Keeps a long conversation within a model's limits on images and tokens."""

import json
import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from voxtrail._backends.profiles import Profile
from voxtrail.backends import Image, Message, Reply, Result

#: Both err on the high side for every family.
_CHARACTERS_PER_TOKEN = 3
_PATCH_PX = 28
#: Trimming goes well below the limit. Each trim changes the prompt's prefix and so loses the provider's cache.
_TRIM_TO = 0.7
_SHORT_RESULT = 100


@dataclass
class Trimmed:
    frames: list[str] = field(default_factory=list)
    #: By call id.
    results: list[str] = field(default_factory=list)


class Context:
    """Old images go first; then old results are cut short; last go images with evidence on them. Nothing comes back."""

    def __init__(self, profile: Profile, fixed_characters: int) -> None:
        self.messages: list[Message] = []
        #: The images still shown, oldest first, each with the index of its message.
        self._shown: dict[str, tuple[int, Image]] = {}
        self._profile = profile
        self._characters = fixed_characters
        self._first_unread = self._first_whole = 0
        self._trimmed = Trimmed()

    @property
    def frames(self) -> tuple[str, ...]:
        return tuple(self._shown)

    def add(self, message: Message) -> None:
        self.messages.append(message)
        self._characters += len(message.text)
        if isinstance(message, Reply):
            self._characters += len(message.reasoning) + len(json.dumps([(c.name, c.arguments) for c in message.calls]))
            self._first_unread = len(self.messages)
        else:
            self._shown |= {image.frame: (len(self.messages) - 1, image) for image in message.images}

    def reword(self, at: int, text: str) -> None:
        self._characters += len(text) - len(self.messages[at].text)
        self.messages[at] = replace(self.messages[at], text=text)

    def trim(self, frames_with_evidence: Collection[str]) -> None:
        if self._load() <= 1:
            return
        for frame, (at, _) in list(self._shown.items()):
            if at < self._first_unread and frame not in frames_with_evidence and self._load() > _TRIM_TO:
                self._drop(frame)
        if self._token_load() > 1:
            while self._first_whole < self._first_unread and self._token_load() > _TRIM_TO:
                self._shorten(self._first_whole)
                self._first_whole += 1
        for frame in self.frames[:-1]:
            if self._load() > 1:
                self._drop(frame)

    def take_trimmed(self) -> Trimmed:
        """What has been left out since this was last asked."""
        trimmed, self._trimmed = self._trimmed, Trimmed()
        return trimmed

    def _load(self) -> float:
        """The fullest of the limits, as a fraction."""
        image_bytes = sum(len(image.png) for _, image in self._shown.values())
        profile = self._profile
        return max(len(self._shown) / profile.max_images, image_bytes / profile.max_image_bytes, self._token_load())

    def _token_load(self) -> float:
        images = (image for _, image in self._shown.values())
        patches = sum(math.ceil(image.width / _PATCH_PX) * math.ceil(image.height / _PATCH_PX) for image in images)
        return (self._characters / _CHARACTERS_PER_TOKEN + patches) / self._profile.context_tokens

    def _drop(self, frame: str) -> None:
        at, _ = self._shown.pop(frame)
        if not isinstance(message := self.messages[at], Reply):
            self.messages[at] = replace(message, images=tuple(each for each in message.images if each.frame != frame))
        self.reword(at, f"{message.text}\n[{frame} is no longer shown; places on it still work.]")
        self._trimmed.frames.append(frame)

    def _shorten(self, at: int) -> None:
        result = self.messages[at]
        short = result.text.partition("\n")[0][:_SHORT_RESULT] + " [...]"
        if isinstance(result, Result) and len(short) < len(result.text):
            self.reword(at, short)
            self._trimmed.results.append(result.call.id)
