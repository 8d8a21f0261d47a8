"""`fit` measures one rank, whatever starts the job."""

import re

import pytest

from harness import device_of, fit
from memgauge_startup.launchers import read_launch


@pytest.mark.quick
@pytest.mark.parametrize(
    ("command", "sizes", "program"),
    [
        ("torchrun --nnodes=1:2 --nproc_per_node 4 a.py -m", (2, 4), "a.py -m"),
        ("python -m torch.distributed.run --nproc-per-node gpu -m a b", (1, 3), "-m a b"),
        ("deepspeed a.py --num_gpus 9", (1, 3), "a.py --local_rank=1 --num_gpus 9"),
        ("deepspeed --num_nodes 2 --num_gpus=8 --module a", (2, 8), "-m a --local_rank=1"),
        ("/bin/deepspeed --include localhost:4,5 --no_local_rank a.py", (1, 2), "a.py"),
        ("deepspeed --hostfile hosts --no_local_rank a.py", (3, 4), "a.py"),
        ("deepspeed -H hosts -e two --no_local_rank a.py", (2, 4), "a.py"),
    ],
)
def test_launchers_options(tmp_path, monkeypatch, command, sizes, program):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hosts").write_bytes(
        b"\xef\xbb\xbfone slots=4\r\n# x slots=9\ntwo slots=4\nsix slots=4"
    )
    launch = read_launch(command.split(), 3)
    assert ((launch.nodes, launch.per_node), " ".join(launch.command_for(1))) == (sizes, program)


@pytest.mark.parametrize(
    "launcher",
    [
        [
            "accelerate",
            "launch",
            "--multi_gpu",
            "--num_processes=8",
            "--num_machines=2",
            "--machine_rank=0",
            "--main_process_ip=127.0.0.1",
            "--main_process_port=1",
            "train.py",
        ],
        ["deepspeed", "--num_nodes=2", "--num_gpus=4", "train.py"],
        ["sh", "-c", "deepspeed --num_nodes=2 --num_gpus=4 train.py"],
    ],
    ids=["accelerate", "deepspeed", "deepspeed_in_a_shell"],
)
def test_one_rank_runs_on_its_own_gpu(box, launcher):
    box.write("""
        import os, torch
        assert (os.environ["WORLD_SIZE"], torch.cuda.device_count()) == ("8", 4)
        torch.empty(512, dtype=torch.uint8, device=f"cuda:{os.environ['LOCAL_RANK']}")
    """)
    (process,) = [each for each in fit(box, "--rank", 6, *launcher)["processes"] if each["devices"]]
    assert (process["rank"], device_of(process, "cuda:2")["peak_allocated"]) == (6, 512)


@pytest.mark.parametrize(
    ("options", "said"),
    [("--rank 4 --world-size 4", "is not among 4 ranks"), ("--rank 1", "needs --world-size")],
)
def test_a_rank_that_the_job_lacks_is_refused(box, options, said):
    assert said in box.memgauge("fit", *options.split(), box.write("pass"), status=2).stderr


@pytest.mark.own_start
@pytest.mark.parametrize("rank", [0, 5])
def test_subgroups_objects_and_sharded_checkpoints(box, rank):
    script = box.write("""
        import os, torch, torch.distributed as dist, torch.distributed.checkpoint as checkpoint
        from torch.distributed.fsdp import fully_shard
        from torch.distributed.tensor import init_device_mesh, parallel
        torch.cuda.set_device(gpu := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
        dist.init_process_group("nccl", device_id=gpu)
        mesh = init_device_mesh("cuda", (2, 2, 2), mesh_dim_names=("copy", "shard", "tensor"))
        model = torch.nn.Sequential(torch.nn.Linear(1024, 4096), torch.nn.Linear(4096, 1024)).cuda()
        plan = {"0": parallel.ColwiseParallel(), "1": parallel.RowwiseParallel()}
        parallel.parallelize_module(model, mesh["tensor"], plan)
        fully_shard(model, mesh=mesh["copy", "shard"])
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(2):
            model(torch.randn(8, 1024).cuda()).sum().backward()
            optimizer.step()
        checkpoint.save(model.state_dict(), checkpoint_id="saved")
        checkpoint.load(model.state_dict(), checkpoint_id="saved")
        for group in (mesh["tensor"].get_group(), dist.new_group([0, 4, 5])):
            gathered = [None] * group.size()
            dist.all_gather_object(gathered, "mine", group)
            assert gathered == ["mine"] * group.size()
        gathered = [None] * 8
        dist.gather_object("mine", gathered, dst=dist.get_rank())
        assert gathered == ["mine"] * 8
    """)
    (process,) = fit(box, "--world-size", 8, "--rank", rank, script)["processes"]
    state = device_of(process, f"cuda:{rank}")["at_peak"]["categories"]["optimizer"]
    assert state == pytest.approx(2 * 4 * 2 * 1024 * 4096 / 4, rel=0.01)


@pytest.mark.own_start
def test_a_later_stage_of_a_pipeline_gets_its_shapes_from_the_earlier_one(box):
    script = box.write("""
        import torch, torch.distributed as dist
        from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
        dist.init_process_group("nccl")
        rank = dist.get_rank()
        torch.cuda.set_device(gpu := torch.device("cuda", rank))
        widths = [(256, 512, 2048) if rank == 0 else None]
        dist.broadcast_object_list(widths)
        layer = torch.nn.Linear(*widths[0][rank : rank + 2], bias=False, device=gpu)
        stage = PipelineStage(layer, rank, 2, gpu)
        schedule = ScheduleGPipe(stage, 4, loss_fn=torch.nn.functional.mse_loss)
        optimizer = torch.optim.Adam(layer.parameters())
        for _ in range(2):
            if rank == 0:
                schedule.step(torch.randn(64, 256, device=gpu))
            else:
                schedule.step(target=torch.randn(64, 2048, device=gpu))
            optimizer.step()
    """)
    (process,) = fit(box, "--rank", 1, "torchrun", "--nproc-per-node", 2, script)["processes"]
    parameters = device_of(process, "cuda:1")["at_peak"]["categories"]["parameters"]
    assert (process["steps"], parameters) == (2, 512 * 2048 * 4)


def test_the_advised_dry_run_is_of_the_rank_that_ran_out(box):
    box.expect("Traceback")
    script = box.write(
        """
        import os, torch
        rank = int(os.environ["RANK"])
        torch.empty(rank << 40, device=f"cuda:{rank}")
        """
    )
    launcher = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    said = box.run(*launcher, script, gpu=["--count", "2"], status=1).stderr
    assert re.search(r"^Next .* memgauge shrink .* --rank 1 torchrun ", said, re.M)
    assert ", as rank 0 of 2" in box.memgauge("fit", *launcher, script, status=None).stdout
