"""The `fastkde` command."""

import sys
from collections.abc import Sequence

from . import demo, estimate, system


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = estimate.parser()
    options = parser.parse_args(arguments)
    commands = {None: demo.run, "info": system.info, "compile": system.compile_all}
    if options.samples in commands and len(arguments) > (options.samples is not None):
        parser.error("the options need a file of samples, as in `fastkde SAMPLES.npy -o density.npz`")
    try:
        if options.samples in commands:
            commands[options.samples]()
        else:
            estimate.run(options)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        print(f"fastkde: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
