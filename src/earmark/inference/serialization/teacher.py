"""The codec of a model's provenance."""

from typing import TypedDict

from earmark.inference.provenance import Teacher


class TeacherJson(TypedDict):
    name: str
    digest: str
    licence: str
    labels: tuple[str, ...]


def encode_teacher(teacher: Teacher) -> TeacherJson:
    return {
        "name": teacher.name,
        "digest": teacher.digest,
        "licence": teacher.licence,
        "labels": teacher.labels,
    }


def decode_teacher(stored: TeacherJson) -> Teacher:
    return Teacher(
        name=stored["name"],
        digest=stored["digest"],
        licence=stored["licence"],
        labels=stored["labels"],
    )
