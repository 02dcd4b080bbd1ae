"""The pretrained classifier that a model's labels come from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Teacher:
    """The identity of a pretrained classifier that labelled a model's training audio.

    Attributes:
        name: The classifier's name.
        digest: The SHA-256 of its weights, in hexadecimal.
        licence: The licence of its weights, or an empty string if that is unknown.
        labels: The model's labels that are model-labelled.
    """

    name: str
    digest: str
    licence: str
    labels: tuple[str, ...]
