"""Changes the current folder at random, and prints all that it sees. The argument is the seed."""

import errno
import os
import random
import shutil
import sys

random.seed(int(sys.argv[1]))
top = os.getcwd()


def path():
    return os.path.join(*random.choices("abc", k=random.randint(1, 3)))


def write(mode):
    with open(path(), mode) as file:
        file.write(str(random.random()))


def through_descriptor():
    folder = os.open(path(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.close(os.open("c", os.O_CREAT | os.O_WRONLY | os.O_TRUNC, dir_fd=folder))
        return sorted(os.listdir(folder))
    finally:
        os.close(folder)


def from_inside():
    os.chdir(path())
    try:
        write("w")
        return os.getcwd().removeprefix(top)
    finally:
        os.chdir(top)


def tree(folder):
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_symlink():
            yield entry.path, "->", os.readlink(entry.path)
        elif entry.is_dir():
            yield entry.path, list(tree(entry.path))
        else:
            with open(entry.path) as file:
                yield entry.path, file.read(), entry.stat().st_size


CHANGES = [
    lambda: write(random.choice(["w", "a", "x", "r+"])),
    lambda: os.mkdir(path()),
    lambda: os.makedirs(path()),
    lambda: os.rename(path(), path()),
    lambda: os.rename(path(), path()),
    lambda: os.remove(path()),
    lambda: os.rmdir(path()),
    lambda: shutil.rmtree(path()),
    lambda: shutil.copy2(path(), path()),
    lambda: os.symlink(path(), path()),
    lambda: os.truncate(path(), 2),
    lambda: os.path.realpath(os.path.join(path(), "..", "a")).removeprefix(top),
    through_descriptor,
    from_inside,
]

for _ in range(60):
    which = random.randrange(len(CHANGES))
    try:
        print(which, CHANGES[which]())
    except OSError as error:
        # The kernel ranks the reasons why a rename fails in an order of its own.
        print(which, "failed" if which in (3, 4) else errno.errorcode.get(error.errno))
    print(list(tree(".")))
