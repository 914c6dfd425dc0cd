"""A process of the sandbox. It answers requests until its input closes, or until one of them breaks a limit."""

import resource
import signal
import sys

from msgspec import msgpack

from app.triggers.rules.evaluator import evaluate
from app.triggers.rules.messages import LENGTH, SandboxRequest, framed

MEMORY_BYTES = 512 * 2**20


def main(cpu_seconds: float) -> None:
    if sys.platform == "linux":  # macOS does not enforce it
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    sys.set_int_max_str_digits(0)  # the timer bounds the conversion
    while length := sys.stdin.buffer.read(LENGTH.size):
        request = msgpack.decode(sys.stdin.buffer.read(*LENGTH.unpack(length)), type=SandboxRequest)
        # With no handler, the signal ends the process even inside C code. It counts CPU time, so load trips nothing.
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        reply = framed(evaluate(request))
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.buffer.write(reply)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(float(sys.argv[1]))
