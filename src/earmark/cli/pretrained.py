"""The command that creates a model without training: pretrained."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

import earmark
from earmark.cli.output import escape_control_characters, print_path, print_table


def run_pretrained_command(
    classifier: Annotated[
        str | None,
        Argument(
            metavar="[NAME_OR_PATH]",
            help="A known model, a Hugging Face classifier, or an ONNX or TFLite file. "
            "Omit it to list the known models.",
        ),
    ] = None,
    labels: Annotated[
        str | None,
        Option(
            "--labels",
            metavar="LIST",
            help="The classes to detect, by scientific or common name: 'Turdus merula,Great Tit' "
            "or a file. Default: all, if there are at most 1,000.",
        ),
    ] = None,
    model_path: Annotated[
        Path | None, Option("--out", "-o", metavar="MODEL", help="The model file to write.")
    ] = None,
    class_list: Annotated[
        Path | None,
        Option(
            "--class-list",
            metavar="FILE",
            help="The names of the classifier's outputs. Default: the list beside its file.",
        ),
    ] = None,
    encoder_rate_hz: Annotated[
        int | None,
        Option("--encoder-rate", metavar="HZ", help="Sample rate of an unknown classifier."),
    ] = None,
) -> None:
    """Create a model from a pretrained classifier, without training."""
    if classifier is None:
        if labels or model_path or class_list or encoder_rate_hz:
            raise BadParameter("required with any option", param_hint="NAME_OR_PATH")
        _print_known_models()
        return
    if model_path is None:
        raise BadParameter("required with a classifier", param_hint="--out")

    from earmark.io.archive import check_archive_path

    check_archive_path(model_path, "model")  # before any download
    model = earmark.load_pretrained(
        classifier, labels, class_list=class_list, encoder_rate_hz=encoder_rate_hz
    )
    model.save(model_path)
    if teacher := model.teacher:
        licence = teacher.licence or "unknown; check the terms of its authors"
        print(escape_control_characters(f"Classifier: {teacher.name}. Licence: {licence}."))
    print(f"Labels: {len(model.labels)}. Confidences are not calibrated on your audio.")
    print_path("Saved", model_path)


def _print_known_models() -> None:
    rows = [
        [
            model.name,
            f"{model.size_mb} MB",
            "yes" if model.is_downloaded() else "no",
            f"{model.description}. Licence: {model.licence}",
        ]
        for model in earmark.list_pretrained_models()
    ]
    print_table(["name", "size", "downloaded"], rows)
    print("\nCreate a model with: earmark pretrained NAME --labels LIST -o MODEL")
