"""Usage: runner.py PAGE EXAMPLES_AS_JSON. Runs the examples in order; Python ones share names."""

import ast
import asyncio
import json
import subprocess
import sys

if __name__ == "__main__":
    page, examples = sys.argv[1], json.loads(sys.argv[2])
    names = {"__name__": "__main__"}
    loop = asyncio.new_event_loop()
    for language, line, code in examples:
        print(f"--- {page}:{line}", flush=True)
        source = "\n" * line + code  # Errors then carry the page's line numbers.
        if language == "sh":
            if status := subprocess.call(["bash", "-eo", "pipefail", "-c", source, page]):
                sys.exit(f"the example exited with {status}")
        elif awaitable := eval(
            compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names
        ):
            loop.run_until_complete(awaitable)
