"""The `earmark` entry point. Commands import their dependencies lazily, so `--help` is instant."""

import gc
import io
import logging
import sys
from typing import Annotated

import typer

from earmark.cli import detect, people, pretrain, pretrained, results, search, train, words
from earmark.cli.options import create_flag, format_flag
from earmark.cli.output import EXIT_ERROR, ConsoleLogHandler, print_diagnostic
from earmark.utils.errors import EarmarkError, set_option_formatter
from earmark.utils.interrupts import prevent_lost_interrupts

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

app.command("demo", rich_help_panel="Training")(train.run_demo_command)
app.command("tags", rich_help_panel="Training")(train.run_tags_command)
app.command("train", rich_help_panel="Training")(train.run_train_command)
app.command("pretrained", rich_help_panel="Training")(pretrained.run_pretrained_command)
app.command("crossval", rich_help_panel="Training")(train.run_crossval_command)
app.command("pretrain", rich_help_panel="Training")(pretrain.run_pretrain_command)
app.command("detect", rich_help_panel="Detection")(detect.run_detect_command)
app.command("listen", rich_help_panel="Detection")(detect.run_listen_command)
app.command("plot", rich_help_panel="Detection")(detect.run_plot_command)
app.command("index", rich_help_panel="Search by example")(search.run_index_command)
app.command("search", rich_help_panel="Search by example")(search.run_search_command)
app.command("review", rich_help_panel="Results")(results.run_review_command)
app.command("export", rich_help_panel="Results")(results.run_export_command)
app.command("summary", rich_help_panel="Results")(results.run_summary_command)
app.command("evaluate", rich_help_panel="Results")(results.run_evaluate_command)
app.command("words", rich_help_panel="Speech and people")(words.run_words_command)
app.add_typer(people.app, name="people", rich_help_panel="Speech and people")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"earmark {version('earmark')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, create_flag("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Sound event detection from weak labels.

    Train on recordings that have only tags, then find each sound's onset and offset in new audio.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    set_option_formatter(format_flag)
    logger = logging.getLogger("earmark")
    logger.addHandler(ConsoleLogHandler())
    logger.setLevel(logging.INFO)
    gc.set_threshold(100_000)  # imports allocate 65,000 objects, but almost no garbage
    try:
        with prevent_lost_interrupts():
            app(prog_name="earmark")
    except (EarmarkError, OSError) as error:
        print_diagnostic("error", str(error))
        sys.exit(EXIT_ERROR)
    finally:
        # The garbage collection at exit takes as long as post-processing an hour of audio. But if
        # it is skipped, PyTorch's GPU build prints pages of warnings about leaked objects.
        if "torch" not in sys.modules:
            gc.freeze()
