"""How sure `fit` says it is, and when it gives no answer."""

import pytest

from harness import MiB, fit, verdict_of

ONE_TENSOR = """
    import sys, torch, memgauge
    kept = torch.empty(int(sys.argv[1]) << 20, dtype=torch.uint8, device="cuda")
    torch.fft.fft(torch.ones(1024, device="cuda"))
    memgauge.step()
"""


@pytest.mark.parametrize(
    ("mib", "headline", "status"),
    [
        (900, "FITS", 0),
        (980, "TOO CLOSE TO CALL", 0),
        (1002, "TOO CLOSE TO CALL", 1),
        (1100, "DOES NOT FIT", 1),
    ],
)
def test_the_headline_follows_the_range_and_the_exit_code_the_need(box, mib, headline, status):
    command = ("--capacity", "1000MiB", box.write(ONE_TENSOR), mib)
    printed = box.memgauge("fit", *command, status=status).stdout
    assert f"\n{headline}  on" in printed
    answer = fit(box, *command, status=status)["fit"]
    low, high = answer["needs_range"]
    assert low < answer["needs"] < high < low + 0.06 * answer["needs"]
    assert answer["certain"] == (not low <= 1000 * MiB < high) == ("CLOSE" not in headline)
    (caveat,) = answer["caveats"]
    assert (caveat["kind"], caveat["size"]) == ("cufft", 1024 * 8)
    assert ("workspaces of FFTs" in printed) == caveat["matters"] == (not answer["certain"])


def test_a_cache_that_fills_the_gpu_is_no_reason_for_doubt(box):
    script = box.write("""
        import torch
        for mib in (200, 240, 260, 290):
            torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
    """)
    answer = fit(box, "--capacity", "1000MiB", script)["fit"]
    assert (answer["needs"], answer["certain"]) == (990 * MiB, True)


@pytest.mark.own_start
@pytest.mark.parametrize(
    ("work", "fits"),
    [("model(x).sum().backward()", None), ("torch.no_grad()(model)(x)", True)],
    ids=["training", "inference"],
)
def test_a_run_that_is_cut_before_its_first_step_has_no_answer(box, work, fits):
    script = box.write(f"""
        import os, signal, time, torch
        model = torch.nn.Linear(512, 512).cuda()
        for _ in range(12):
            x = torch.ones(64, 512).cuda()
            {work}
        time.sleep(0.5)
        os.kill(os.getppid(), signal.SIGURG)  # As if the time were up.
        time.sleep(600)
    """)
    printed = box.memgauge("fit", script, status=0 if fits else 2).stdout
    if fits:
        assert "FITS SO FAR" in printed
        assert "in its forward passes, with no training yet" in printed
    else:
        assert "NO ANSWER  on H100: time ran out before the first step had ended" in printed
        assert "So far    it peaks at" in printed


@pytest.mark.own_start
def test_the_default_time_limit_counts_from_the_first_step(box):
    box.write("import time\ntime.sleep(7)\nimport memgauge\nmemgauge.step()\ntime.sleep(600)")
    shortened = """
        from memgauge.cli import main, trials
        trials._DEFAULT_SECONDS, trials._SECONDS_BETWEEN_PROGRESS = 1, 4
        main()
    """
    done = box.execute(
        "python", box.write(shortened, "fit.py"), "fit", "--json", "train.py", status=2
    )
    assert '"steps": 1' in done.stdout
    assert " s, still importing, loading or compiling\n" in done.stderr


def test_a_job_that_fails_after_its_peak_shows_the_peak(box):
    script = box.write("import torch\ntorch.ones(100 << 18, device='cuda')\nraise KeyError")
    printed = box.memgauge("fit", script, status=2).stdout
    assert "it peaks at 100 MiB allocated, 100 MiB reserved" in printed
    assert "100 MiB  train.py:2" in printed


def test_no_allocator_setting_is_advised_for_tensors_that_exceed_the_gpu(box):
    script = box.write("""
        import sys, torch
        def block(mib):
            return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
        pins = []
        for _ in range(3):
            block(300)
            pins.append(block(160))
        first = block(400)
        second = block(int(sys.argv[1]))
    """)
    report = fit(box, "--capacity", "1000MiB", script, 600, status=1)
    assert (verdict_of(report)["kind"], verdict_of(report)["cured_by"]) == ("too_large", None)
    assert "ALLOC_CONF" not in verdict_of(report)["advice"]
    assert report["fit"]["full_size"]["peak_allocated"] == 1480 * MiB
    report = fit(box, "--capacity", "1000MiB", script, 2, status=1)
    assert verdict_of(report)["kind"] == "fragmentation"
