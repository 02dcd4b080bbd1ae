import subprocess
import sys

MAIN_WITHOUT_TRAIN_EXTRA = (
    "import sys; sys.modules.update(torch=None, onnx=None, onnxscript=None, sklearn=None);"
    "from earmark.cli.main import main; main()"
)


def run_without_train_extra(*arguments, **options):
    """Run the CLI in a process that cannot import the training libraries."""
    command = [sys.executable, "-c", MAIN_WITHOUT_TRAIN_EXTRA, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)
