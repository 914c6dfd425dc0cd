"""Measures the service with its default settings: one API, one worker, and fresh local servers for each benchmark."""

import argparse
import inspect
import sys
import time

import uvloop

from benchmarks import fairness, features, files, herd, memory, playbooks, scale, slots, throughput, tools
from benchmarks.report import hardware

MODULES = (throughput, tools, herd, slots, fairness, playbooks, features, files, scale, memory)
BENCHMARKS = {each.__name__.rpartition(".")[2]: each for each in MODULES}


def positive(text):
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def read_arguments():
    listing = "\n".join(f"{name:12}{module.__doc__.splitlines()[0]}" for name, module in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all")
    for option, reading in {
        "shapes": {"type": throughput.shape, "nargs": "+", "metavar": "TASKSxBYTES"},
        "deliveries": {"type": positive},
        "tasks": {"type": positive},
        "slots": {"type": positive},
        "seconds": {"type": positive},
    }.items():
        defaults = [
            f"{name}: {sizes(module)[option]}" for name, module in BENCHMARKS.items() if option in sizes(module)
        ]
        parser.add_argument(f"--{option}", help="; ".join(defaults), **reading)
    given = vars(parser.parse_args())
    names = given.pop("names") or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(BENCHMARKS)}")
    return names, {option: value for option, value in given.items() if value}


def sizes(module):
    """The options that a benchmark takes, with their defaults."""
    return {name: parameter.default for name, parameter in inspect.signature(module.run).parameters.items()}


def main():
    names, given = read_arguments()
    sys.stdout.reconfigure(line_buffering=True)
    print(hardware())
    for name in names:
        module, began = BENCHMARKS[name], time.monotonic()
        print(f"\n{name}")
        uvloop.run(module.run(**{option: given[option] for option in given.keys() & sizes(module)}))
        print(f"  (took {time.monotonic() - began:.0f} s)")


if __name__ == "__main__":
    main()
