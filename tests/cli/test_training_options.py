import inspect

import earmark
from earmark.cli.options import format_flag
from earmark.cli.training_options import TrainingOptions


def test_options_match_python_parameters_and_their_flags():
    python_parameters = inspect.signature(earmark.train).parameters
    for name, parameter in inspect.signature(TrainingOptions).parameters.items():
        assert parameter.default == python_parameters[name].default
        (option,) = parameter.annotation.__metadata__
        assert format_flag(name) == option.default  # Typer stores the first flag there
