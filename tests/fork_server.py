"""The other end of `tests.forks.WarmPython`. It runs its one argument as code, and then forks for
each request on its standard input. It answers with the child's id, and later with its status."""

import gc
import json
import os
import runpy
import sys
import tempfile
import traceback


def become(folder, cwd, env, arguments):
    """Do what `python *arguments` would, for a script or `-c`."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(os.open(f"{folder}/{name}", os.O_RDWR), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    if arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        exec(arguments[1], {"__name__": "__main__"})
        return
    is_safe = arguments[0] == "-P"
    sys.argv = arguments[is_safe:]
    if not is_safe:
        sys.path.insert(0, os.path.dirname(os.path.realpath(sys.argv[0])))  # noqa: PTH120
    runpy.run_path(sys.argv[0], run_name="__main__")


def status_of(request):
    try:
        become(**request)
    except SystemExit as end:
        if isinstance(end.code, int | None):
            return end.code or 0
        print(end.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    else:
        return 0
    return 1


def serve():
    for line in os.fdopen(os.dup(0)):
        if not (child := os.fork()):
            status = status_of(json.loads(line))
            sys.stdout.flush()
            os._exit(status)  # taking the modules apart would cost more than most children do
        print(child, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    os._exit(0)


if __name__ == "__main__":
    gc.disable()
    exec(sys.argv[1], {})
    gc.freeze()  # or each child would look for garbage among all that was imported
    gc.enable()
    serve()
