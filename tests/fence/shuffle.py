"""`python shuffle.py SEED`: random work on the files here. Prints how each step went."""

import contextlib
import errno
import os
import random
import stat
import sys

NAMES = ("a", "b", "d", "e", "to-a", "to-d")


def write(path, flags):
    fd = os.open(path, flags, 0o644)
    os.write(fd, b"%d" % rng.randrange(100))
    os.close(fd)


def read(path):
    with open(path, "rb") as file:
        return file.read()


def look(status):
    return stat.filemode(status.st_mode), stat.S_ISREG(status.st_mode) and status.st_size


def by_descriptor(path):
    fd = os.open(path, os.O_RDONLY)
    os.fchmod(fd, rng.choice([0o700, 0o755]))
    os.close(fd)


def within(path):
    with contextlib.chdir(path):
        os.mkdir("made")
        return os.getcwd(), sorted(os.listdir("."))


def any_path():
    path = "/".join(rng.choices(NAMES, k=rng.choice([1, 1, 1, 2, 2, 3])))
    return rng.choice([path, path, path, f"./{path}", f"d/../{path}", f"{os.getcwd()}/{path}"])


STEPS = {
    "create": lambda path, _: write(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL),
    "overwrite": lambda path, _: write(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    "append": lambda path, _: write(path, os.O_WRONLY | os.O_APPEND),
    "truncate": lambda path, _: os.truncate(path, 1),
    "read": lambda path, _: read(path),
    "stat": lambda path, _: look(os.stat(path)),
    "lstat": lambda path, _: look(os.lstat(path)),
    "list": lambda path, _: sorted(
        (each.name, each.is_dir(), each.is_symlink()) for each in os.scandir(path)
    ),
    "realpath": lambda path, _: os.path.realpath(path),
    "mkdir": lambda path, _: os.mkdir(path),
    "rmdir": lambda path, _: os.rmdir(path),
    "unlink": lambda path, _: os.unlink(path),
    "rename": os.rename,
    "link": lambda path, other: os.link(path, other, follow_symlinks=False),
    "symlink": lambda path, _: os.symlink(rng.choice(NAMES), path),
    "chmod": lambda path, _: os.chmod(path, rng.choice([0o700, 0o755])),
    "fchmod": lambda path, _: by_descriptor(path),
    "chdir": lambda path, _: within(path),
}

if __name__ == "__main__":
    rng = random.Random(sys.argv[1])
    for _ in range(120):
        name, path, other = rng.choice(list(STEPS)), any_path(), any_path()
        try:
            result = STEPS[name](path, other)
        except OSError as error:
            result = errno.errorcode[error.errno]
        print(name, path, other, result)
