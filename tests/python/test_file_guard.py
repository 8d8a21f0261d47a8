"""Nothing that a program computes on the virtual GPU reaches the user's files."""

import itertools
import os
import subprocess
import sys

import pytest

from harness import MEMGAUGE, PROGRAMS, has_ended, last_json, wait_until

pytestmark = pytest.mark.own_start


def contents(folder):
    return {
        str(path.relative_to(folder)): (
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
            path.lstat().st_mode,
            path.lstat().st_mtime_ns,
        )
        for path in folder.rglob("*")
    }


def plant(top):
    for names in itertools.product("ab", repeat=2):
        top.joinpath(*names).mkdir(parents=True)
        top.joinpath(*names, "a").write_text("".join(names))
    (top / "a/c").write_text("file")
    (top / "c").symlink_to("b/a")


def test_the_view_behaves_as_the_real_file_system_does(box):
    seeds = range(40)
    for side, seed in itertools.product(("real", "guarded"), seeds):
        plant(box.folder / side / str(seed))
    before = contents(box.folder / "guarded")
    loop = f"for s in {' '.join(map(str, seeds))}; do (cd $0/$s && python -S $1 $s) || exit; done"
    program = PROGRAMS / "random_file_changes.py"
    real = box.execute("sh", "-c", loop, "real", program).stdout
    guarded = box.memgauge("emulate", "sh", "-c", loop, "guarded", program).stdout
    assert guarded.splitlines() == real.splitlines()
    assert contents(box.folder / "guarded") == before


def test_a_script_that_overwrites_renames_and_deletes_changes_nothing(box):
    for name in ("model.pt", "model.safetensors", "log.txt", "old/1/a.pt", "best/b.pt", "notes"):
        box.write("precious", name)
    script = box.write("""
        import os, shutil, sqlite3, subprocess, tempfile, torch
        from safetensors.torch import load_file, save_file
        state = torch.nn.Linear(2048, 2048).cuda().state_dict()
        torch.save(state, "model.pt")
        save_file(state, "model.safetensors")
        assert torch.load("model.pt").keys() == load_file("model.safetensors").keys()
        torch.save(torch.zeros(1 << 20, device="cuda"), "zeros.pt")
        assert os.stat("zeros.pt").st_blocks * 512 < 1 << 20 < os.path.getsize("zeros.pt")
        with open("log.txt", "a") as log:
            log.write(" and more")
        shutil.move("best", "old/2")
        shutil.rmtree("old/1")
        shutil.copytree("old", "backup")
        os.chmod("notes", 0o600)
        os.utime("old", (1, 1))
        with tempfile.NamedTemporaryFile(dir=".", delete=False) as draft:
            os.replace(draft.name, "train.py")
        with sqlite3.connect("runs.db") as database:
            database.execute("create table runs (loss)")
        shell = '''set -e; sed -i s/more/less/ log.txt; cp -a old copy; tar cf all.tar copy
            rm -r copy; tar xf all.tar; mv copy/2/b.pt .; find old -delete; ln log.txt x; touch b.pt
            printf '#!/bin/sh\\\\ncat log.txt b.pt' > show; chmod +x show; ./show'''
        assert subprocess.check_output(shell, shell=True) == b"precious and lessprecious"
        subprocess.run(["/bin/rm", "notes"], env={}, check=True)
        assert not {"old", "best", "notes"} & set(os.listdir())
        for _ in torch.utils.data.DataLoader(range(4), num_workers=2):
            pass
    """)
    before = contents(box.folder)
    box.memgauge("fit", script)
    assert contents(box.folder) == before


def test_memgauges_own_output_and_allowed_writes_are_kept(box):
    script = box.write("""
        import os, memgauge
        os.makedirs("runs/first")
        open("runs/first/result", "w").close()
        with memgauge.record("runs/first/memory"):
            memgauge.step()
        print(memgauge.load("runs/first/memory").processes[0].steps)
    """)
    assert last_json(box.memgauge("emulate", script)) == 1
    assert box.main_process("runs/first/memory")["steps"] == 1
    assert not (box.folder / "runs/first/result").exists()
    box.execute(MEMGAUGE, "emulate", "--allow-writes", "touch", "allowed")
    assert (box.folder / "allowed").exists()


def test_every_way_to_start_a_process_keeps_the_guard(box):
    ways = {
        "system": "os.system(f'rm {name}')",
        "popen": "libc.pclose(ctypes.c_void_p(libc.popen(b'rm ' + name.encode(), b'r')))",
        "subprocess": "subprocess.run(['rm', name], env={'LD_PRELOAD': 'libm.so.6'})",
        "spawn": "os.waitpid(os.posix_spawnp('rm', ['rm', name], {}), 0)",
        "env": "os.system(f'env -i /bin/rm {name}')",
        "shell": "os.system(f'unset LD_PRELOAD MEMGAUGE_GUARD; rm {name}')",
        "execl": "in_child(libc.execl, b'/bin/rm', b'rm', name.encode(), None)",
        "execlp": "in_child(libc.execlp, b'rm', b'rm', name.encode(), None)",
        "fexecve": "in_child(os.execve, os.open('/bin/rm', os.O_RDONLY), ['rm', name], {})",
    }
    changes = ("os.environ['LD_PRELOAD'] = 'libm.so.6'", "libc.clearenv()")
    source = [
        "import ctypes, os, subprocess",
        "libc = ctypes.CDLL(None); libc.popen.restype = ctypes.c_void_p",
        "in_child = lambda run, *a: os.wait() if os.fork() else os._exit(run(*a))",
    ]
    for number, (change, (way, code)) in enumerate(itertools.product(changes, ways.items())):
        name = box.write("precious", f"{way}{number}").name
        source.append(f"name = {name!r}; {change}; {code}; assert not os.path.exists(name), name")
    script = box.write("\n".join(source))
    before = contents(box.folder)
    box.memgauge("emulate", script)
    assert contents(box.folder) == before


def test_programs_that_go_past_libc_change_nothing(box):
    source = box.write(
        """
        #include <fcntl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main() { return syscall(SYS_unlinkat, AT_FDCWD, "model.pt", 0) != 0; }
        """,
        "clean.cpp",
    )
    box.execute("c++", source, "-o", "dynamic")
    box.execute("c++", source, "-static", "-o", "static")
    box.write("precious", "model.pt")
    before = contents(box.folder)
    done = box.memgauge(
        "emulate", "sh", "-c", "./static; echo $?; ./dynamic; echo $?; ls model*", status=2
    )
    assert done.stdout == "1\n0\n"
    assert "all writes and connections of static" in done.stderr
    assert "linked statically" in box.memgauge("fit", "./static", status=2).stderr
    assert contents(box.folder) == before


def test_an_open_reader_sees_later_changes(box):
    box.write("old\n", "log.txt")
    script = box.write("""
        import os
        reader = open("log.txt")
        assert reader.read() == "old\\n"
        print("own", file=open("log.txt", "a"), flush=True)
        assert reader.read() == "own\\n"
    """)
    box.memgauge("emulate", script)
    box.write("old\n", "other.txt")
    child = "exec 3< other.txt; read -r line <&3; sh -c 'echo new >> other.txt'; read -r line <&3"
    assert box.memgauge("emulate", "sh", "-c", f"{child}; echo $line").stdout == "new\n"


def test_a_module_that_was_just_written_can_be_imported(box):
    source = "import json; open('made.py', 'w').write('print(1)'); import made"
    assert box.memgauge("emulate", box.write(source)).stdout == "1\n"


def test_uv_makes_its_environment_from_a_cold_cache(box):
    box.write('[project]\nname = "p"\nversion = "0"\n', "pyproject.toml")
    box.write("import sys; print(sys.prefix, 'memgauge' in sys.modules)")
    box.environment |= {
        "UV_OFFLINE": "1",
        "UV_NO_CONFIG": "1",
        "UV_CACHE_DIR": str(box.folder / "cache"),
        "UV_PYTHON": sys.executable,
    }
    before = contents(box.folder)
    assert "/.venv True\n" in box.memgauge("fit", "uv", "run", "train.py", status=2).stdout
    assert contents(box.folder) == before


@pytest.mark.parametrize("command", ["fit", "emulate"])
def test_a_killed_dry_run_leaves_nothing_behind(box, command):
    script = box.write("""
        import os, subprocess, time
        orphan = subprocess.check_output("setsid sleep 600 > /dev/null & echo $!", shell=True)
        print(os.getpid(), int(orphan), flush=True)
        time.sleep(600)
    """)
    scratch = box.folder / "temporary"
    scratch.mkdir()
    with box.start(
        MEMGAUGE, command, script, env={"TMPDIR": str(scratch)}, stderr=subprocess.DEVNULL
    ) as process:
        pids = process.stdout.readline().split()
        assert (len(pids), len(list(scratch.iterdir()))) == (2, 1)
        process.kill()
    wait_until(lambda: all(map(has_ended, pids)) and not any(scratch.iterdir()))


def test_a_notebook_server_is_refused_however_it_is_started(box):
    for command, status in ((("jupyter", "lab"), 2), (("-m", "jupyter_server"), 1)):
        assert "would lose your edits" in box.memgauge("emulate", *command, status=status).stderr
