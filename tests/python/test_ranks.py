"""Jobs of several processes and nodes, on real launchers."""

import json
import shutil
import sys

import pytest

from harness import (
    MEMGAUGE,
    PROGRAMS,
    MiB,
    device_of,
    free_port,
    has_ended,
    line_number,
    verdict_of,
    wait_until,
)

pytestmark = pytest.mark.own_start

RANKS = PROGRAMS / "ranks.py"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def torchrun(box, ranks, *arguments, **options):
    command = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node", ranks]
    return box.run(*command, *arguments, env=LOOPBACK, **options)


def run_together(box, commands):
    """Each is a command and its environment. Returns what each printed to stderr."""
    started = [box.start(*command, env={**LOOPBACK, **env}) for command, env in commands]
    said = [process.communicate(timeout=600)[1] for process in started]
    assert [process.returncode for process in started] == [0] * len(started), said
    return said


def kinds_of(report):
    return [(f["kind"], f["rank"]) for f in report["findings"] if f["severity"] != "note"]


def test_two_agents_give_one_report_that_names_the_leaking_rank(box):
    launcher = ["torchrun", "--nnodes=2", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launcher += [f"--master-port={free_port()}"]
    said = run_together(
        box,
        [
            (
                [MEMGAUGE, "run", *launcher, f"--node-rank={node}", RANKS, "leak", 2],
                {"MEMGAUGE_HOSTNAME": f"node{node}"},
            )
            for node in range(2)
        ],
    )
    assert [("HEALTHY" in text, "HOST LEAK  rank 2" in text) for text in said] == [
        (True, False),
        (False, True),
    ], said
    (folder,) = (box.folder / "memgauge-runs").iterdir()
    assert "rank 2: " in (folder / "report.html").read_text()
    report = box.report(folder)
    ranks = [(p["rank"], p["hostname"], p["steps"]) for p in report["processes"][:4]]
    assert ranks == [(rank, f"node{rank // 2}", 60) for rank in range(4)]
    assert kinds_of(report) == [("host_leak", 2), ("rank_imbalance", 2)]
    leak, imbalance = report["findings"][:2]
    assert leak["bytes_per_step"] == 2 * MiB
    assert leak["line"] == imbalance["line"] == line_number(RANKS, "kept.append")

    # Nodes without a shared disk: their folders are merged later.
    for node in ("node0", "node1"):
        for file in folder.glob(f"{node}*"):
            (box.folder / "merged").mkdir(exist_ok=True)
            shutil.copy(file, box.folder / "merged")
    assert box.report("merged") == report


def test_a_real_ray_cluster_names_the_leaking_rank(box):
    driver = box.write(f"""
        import os, sys, ray
        from memgauge.integrations.ray import runtime_env

        ray.init(address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1",
                 object_store_memory=80 << 20, runtime_env=runtime_env("out"))

        @ray.remote
        class Trainer:
            def train(self, rank, store):
                sys.path.append({str(PROGRAMS)!r})
                import ranks
                ranks.dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
                return ranks.train("leak", 1)

        trainers = [Trainer.remote() for _ in range(2)]
        store = f"file://{{os.getcwd()}}/store"
        assert ray.get([t.train.remote(i, store) for i, t in enumerate(trainers)]) == [0, 60]
    """)
    # Without this file Ray asks cloud metadata services where it is, even with statistics off.
    box.write("provider: {type: local}", "ray_bootstrap_config.yaml")
    settings = {"HOME": str(box.folder), "RAY_USAGE_STATS_ENABLED": "0", "RAY_worker_niceness": "0"}
    box.execute(sys.executable, driver, env={**LOOPBACK, **settings})
    # Ray's driver does not wait for its workers to end.
    workers = [process["pid"] for process in box.report()["processes"]]
    wait_until(lambda: all(map(has_ended, workers)))
    report = box.report()
    assert [(p["rank"], p["steps"]) for p in report["processes"][:2]] == [(0, 60), (1, 60)]
    assert kinds_of(report) == [("host_leak", 1), ("rank_imbalance", 1)]
    assert verdict_of(report)["line"] == line_number(RANKS, "kept.append")
    assert (report["outcome"], report["first_failure"]) == ("finished", None)


def test_slurm_tasks_share_a_folder_and_one_of_them_speaks(box):
    step = {"SLURM_JOB_ID": "77", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "3"}
    command = [MEMGAUGE, "run", RANKS, "large", 1]
    said = run_together(box, [(command, {**step, "SLURM_PROCID": str(i)}) for i in range(3)])
    assert sorted("RANK IMBALANCE  rank 1" in text for text in said) == [False, False, True], said
    assert said.count("") == 2
    imbalance = verdict_of(box.report("memgauge-runs/job-slurm-77.0"))
    assert imbalance["line"] == line_number(RANKS, "backward()")
    assert {"Since": "about step 20"}.items() <= {
        each["label"]: each["text"] for each in imbalance["evidence"]
    }.items()


def test_accelerate_launch_with_even_ranks_is_healthy(box):
    options = ["--multi_gpu", "--num_processes=2", f"--main_process_port={free_port()}"]
    done = box.run("accelerate", "launch", *options, RANKS, "none", 0, env=LOOPBACK)
    assert done.stderr.count("HEALTHY") == 1
    assert [p["rank"] for p in box.report()["processes"][:2]] == [0, 1]


@pytest.mark.parametrize(("fault", "cause"), [("raise", "ValueError"), ("kill", "SIGKILL")])
def test_the_rank_that_failed_first_is_named(box, fault, cause):
    done = torchrun(box, 3, RANKS, fault, 1, status=1)
    report = box.report()
    first = report["first_failure"]
    assert (first["rank"], first["cause"]) == (1, cause)
    assert report["processes"][report["focus"]]["rank"] == 1
    assert "First     rank 1 on" in done.stderr
    if fault == "raise":
        assert (first["step"], first["line"]) == (7, line_number(RANKS, 'planted")'))


def test_restarted_ranks_with_a_supervisor_each_do_not_collide(box):
    box.expect("Traceback")
    launcher = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    inner = ["--no-python", MEMGAUGE, "run", "-o", "out", RANKS, "raise", 0]
    box.execute(*launcher, "--max-restarts=1", *inner, env=LOOPBACK)
    report = box.report()
    attempts = [(p["rank"], p["attempt"], p["attempts"]) for p in report["processes"]]
    assert attempts == [(0, 2, 2), (0, 1, 2), (1, 2, 2), (1, 1, 2)]
    assert (report["outcome"], report["first_failure"]["rank"]) == ("finished", 0)


def slurm_task(box, rank, steps, **variables):
    step = {"SLURM_JOB_ID": "5", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}
    script = box.write(f"import memgauge\nfor _ in range({steps}): memgauge.step()")
    return box.run(script, env={**step, "SLURM_PROCID": str(rank), **variables}).stderr


def test_a_job_with_a_rank_missing_does_not_pass_a_gate(box):
    slurm_task(box, 0, 3)
    assert "only 1 of 2 ranks" in box.memgauge("report", "out", "--fail-on=leak", status=2).stdout
    slurm_task(box, 1, 3)
    box.memgauge("report", "out", "--fail-on=leak")


def test_a_requeued_job_shows_its_latest_attempt(box):
    for steps, restarts in ((41, "0"), (30, "1")):
        said = [slurm_task(box, rank, steps, SLURM_RESTART_COUNT=restarts) for rank in (0, 1)]
    assert ("finished, 30 steps" in said[1], "Restarts  1" in said[1]) == (True, True)


def test_many_restarts_do_not_bloat_the_report(box):
    script = box.write("import memgauge, sys; memgauge.step(); sys.exit(int(sys.argv[1]))")
    loop = f"for code in {'1 ' * 11} 0; do RANK=0 python {script} $code; done"
    assert "Restarts  11" in box.run("sh", "-c", loop).stderr
    report = box.report()
    assert [p["attempt"] for p in report["processes"]] == [12, 1, 10, 11]
    assert (report["unlisted_processes"], report["outcome"]) == (8, "finished")


def test_each_epochs_workers_cost_little_disk_and_few_rows(box):
    script = box.write("""
        import torch, memgauge
        class Busy(torch.utils.data.Dataset):
            def __len__(self):
                return 4
            def __getitem__(self, index):
                return sum(torch.ones(8) for _ in range(5000))
        for epoch in range(20):
            for batch in torch.utils.data.DataLoader(Busy(), num_workers=2):
                memgauge.step()
    """)
    assert "40 workers" in box.run(script).stderr
    report = box.report()
    main, *workers = report["processes"]
    assert (main["workers"], len(workers), report["unlisted_processes"]) == (40, 32, 8)
    assert all(device_of(worker, "cpu")["events"] > 30_000 for worker in workers)
    assert sorted(file.stat().st_size for file in box.folder.glob("out/*.mgr"))[-2] < 20_000
    assert report["notices"] == []


def test_ranks_that_also_use_the_first_gpu_are_found(box):
    script = box.write("""
        import os, torch
        torch.empty(1 << 20, device="cuda")
        torch.empty(1 << 24, device=f"cuda:{os.environ['LOCAL_RANK']}")
    """)
    torchrun(box, 2, script, gpu=["--count", "2"])
    verdict = verdict_of(box.report())
    assert (verdict["kind"], verdict["rank"], verdict["line"]) == ("rank_imbalance", 0, 2)


def test_a_capped_recording_says_what_it_dropped_and_still_serves_every_view(box):
    script = box.write("""
        import json, torch, memgauge
        kept = []
        for step in range(1000):
            for i in range(300):
                torch.empty((200 << 20) if (step, i) == (400, 9) else 512 * (i + 1), device="cuda")
            kept.append(torch.empty(1 << 16, device="cuda"))
            memgauge.step()
        print(json.dumps(torch.cuda.max_memory_allocated()))
    """)
    done = box.run("--max-size", "1MiB", script, gpu=[])
    assert "to stay under --max-size" in done.stderr
    assert sum(file.stat().st_size for file in box.folder.glob("out/*.mgr*")) <= MiB
    report = box.report()
    assert device_of(report["processes"][0])["peak_allocated"] == json.loads(done.stdout)
    assert verdict_of(report)["bytes_per_step"] == 1 << 18
    box.memgauge("export", "out", "--to", "snapshot", "-o", "kept.pickle")
    assert device_of(box.main_process("kept.pickle"))["peak_allocated"] == json.loads(done.stdout)
    exported = box.memgauge("export", "out", "--to", "csv", "-o", "-")
    assert "lacks the detail of some steps" in exported.stderr
    rows = exported.stdout
    assert f",{json.loads(done.stdout)}," in rows
    replayed = box.memgauge("replay", "out", "--json", "--conf=max_split_size_mb:64")
    assert json.loads(replayed.stdout).items() >= {"faithful": True, "starts_empty": False}.items()
    assert "at least 1MiB" in box.run("--max-size", "4K", script, output="no", status=2).stderr
