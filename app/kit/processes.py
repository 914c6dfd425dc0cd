"""Making sure that a child process does not outlive this one."""

from subprocess import DEVNULL, PIPE, Popen


def reaper(group: int) -> Popen[bytes]:
    """A shell that kills the process group when its input closes, as it does even if this process dies of SIGKILL.

    Leaving it as a context manager closes that input.
    """
    command = ["/bin/sh", "-c", 'read -r _; kill -s KILL -- "-$0"', str(group)]
    return Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
