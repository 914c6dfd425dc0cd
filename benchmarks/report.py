"""What the benchmarks print."""

import os
import platform

import psutil


def hardware():
    return (
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}; "
        f"load average {os.getloadavg()[0]:.1f}.\n"
        "The service, Temporal, MongoDB, the stand-in agent and the senders all share this machine."
    )


def note(text):
    print(f"  {text}")


def figure(what, value, target="", met=None):
    """`met` is None for a figure that has no target."""
    verdict = {True: "met", False: "MISSED", None: ""}[met]
    print(f"  {what:44}{value:>30}   {verdict:7}{target and f'target: {target}'}".rstrip())
