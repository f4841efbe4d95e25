"""Types a page's commands into a shell, in the page's order."""

import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from tests.manual.pages import blocks, commands, words
from tests.service.services import until
from tests.support.commands import run


class Reader:
    def __init__(self, page):
        self.page, self._ahead = page, commands(page)

    def run(self, start, *says, **options):
        """Runs the next command that begins so, and returns its output, which must hold each of `says`."""
        command = self._next(start)
        done = run("bash", "-c", command.line, timeout=600, **options)
        command.check(done.status, done.output)
        assert not (missing := [each for each in says if words(each) not in words(done.output)]), missing
        return done.output

    @contextmanager
    def running(self, start, ready):
        command = self._next(start)
        assert command.line.endswith("# until Ctrl-C"), command.line
        with running(command.line, ready):
            yield

    def block(self, language, holding=""):
        return next(text for text in blocks(self.page, language) if holding in text)

    def finish(self):
        self._pass_over(len(self._ahead))

    def _next(self, start):
        places = [place for place, each in enumerate(self._ahead) if each.line.startswith(start)]
        assert places, f"{self.page.name} shows no further `{start}`"
        self._pass_over(places[0])
        return self._ahead.pop(0)

    def _pass_over(self, count):
        """The default suite runs the quick ones."""
        missed = [each.line for each in self._ahead[:count] if each.is_slow]
        assert not missed, f"no test runs these commands of {self.page.name}: {missed}"
        del self._ahead[:count]


@contextmanager
def running(line, ready, **env):
    """Starts a server, waits for a port to open or for words in its output, and ends it with Ctrl-C."""
    with NamedTemporaryFile() as log:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(["bash", "-c", f"exec {line}"], env=os.environ | env, **pipes)

        def is_ready():
            return _is_open(ready) if isinstance(ready, int) else ready in Path(log.name).read_text()

        try:
            until(lambda: is_ready() or process.poll() is not None, bool)
            assert is_ready(), f"{line} did not start"
            yield
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(120)
            said = Path(log.name).read_text()
            print(f"$ {line}\n{said}", flush=True)
        assert process.returncode == 0 and not re.search(r"(?m)^Traceback", said), line


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
