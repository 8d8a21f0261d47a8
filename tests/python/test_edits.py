"""The edits that `shrink` makes keep a file's layout, however it was saved, and can be combined."""

import ast
import json
import subprocess

import pytest

from harness import last_json
from memgauge import remedies
from memgauge.remedies import (
    Change,
    NotOffered,
    Program,
    Survey,
    autocast,
    chunked_loss,
    micro_batch,
)
from memgauge.remedies._edits import Keyword
from memgauge.remedies._source import Source

pytestmark = pytest.mark.quick

LOOP = '''\
"""Café."""
import torch as th
for x, y in loader:
    name = "é"; z = 1
    (cost(net(x), y, "é") + 1).backward()  # Déjà vu.
    opt.step()'''
EDITED_LOOP = '''\
"""Café."""
import torch as th
import torch
for x, y in loader:
    name = "é"; z = 1
    for x, y in zip(x.chunk(2), y.chunk(2)):
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = ((cost(net(x), y, "é") + 1) / 2)  # Déjà vu.
        loss.backward()
    opt.step()
'''


def program_with(path, forward, backward, reduction="mean", **batches):
    model = {"owner": None, "size": 1, "is_float32": True, "has_batch_norm": False}
    facts = [
        {"kind": "model", "with_gradients": True, **model},
        {"kind": "machine", "has_bfloat16": True},
        {
            "kind": "backward",
            "places": [[str(path), backward, [backward, 99]]],
            "forward": {"places": [[str(path), forward, None]], "batch": 4},
            "batches": [{"x": "tensor", "y": "tensor", **batches}],
            "reduction": reduction,
        },
    ]
    path.with_name("run.survey").write_text("".join(f"{json.dumps(each)}\n" for each in facts))
    return Program(Survey(str(path.with_name("run"))), [], 1)


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.encode("utf-8-sig"),
    ],
)
def test_two_changes_meet_in_one_line_however_the_file_was_saved(tmp_path, monkeypatch, save):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "my train.py"
    path.write_bytes(save(LOOP))
    program = program_with(path, 5, 5)
    changes = [micro_batch.offer(program)[2], autocast.offer(program)[1]]
    assert remedies.edited_files(changes) == {str(path): save(EDITED_LOOP)}
    subprocess.run(["git", "apply"], input=remedies.patch_of(changes), check=True)
    assert path.read_bytes() == save(EDITED_LOOP)


PREFETCHING_LOOP = """\
x, y = next(loader)
for step in range(2):
    with torch.no_grad() if step > 9 else torch.enable_grad():
        out = x * weight
        loss = (out - y).square().REDUCE()
    x, y = next(loader)
    loss.backward()
"""
BRANCHING_LOOP = """\
optimizer = torch.optim.SGD([weight], lr=0.1)
for scale, (x, y) in zip((None, 8), loader):
    with torch.enable_grad():
        loss = (x * weight - y).square().mean()
    optimizer.zero_grad()
    if scale is not None:
        (loss * scale).backward()
        optimizer.step()
    else:
        loss.backward()
        optimizer.step()
"""
UNEVEN_LOOP = """\
for batch in ({"a": x, "b": y} for x, y in loader):
    loss = (batch["a"] * weight - batch["b"]).square().sum()
    loss.backward()
"""


def test_micro_batches_give_the_same_gradient_from_the_same_data(box):
    sources = []
    for source, lines, reduction in (
        (PREFETCHING_LOOP.replace("REDUCE", "mean"), (4, 7), "mean"),
        (PREFETCHING_LOOP.replace("REDUCE", "sum"), (4, 7), "sum"),
        (BRANCHING_LOOP, (4, 7), "mean"),
        (UNEVEN_LOOP, (2, 3), "sum"),
    ):
        path = box.write(source, f"loop{len(sources)}.py")
        program = program_with(path, *lines, reduction, out="tensor", batch="mapping")
        (edited,) = remedies.edited_files([micro_batch.offer(program)[4]]).values()
        assert b".chunk(4)" in edited
        sources.append([source, edited.decode()])
    compare = f"""
        import json, torch
        def train(source):
            torch.manual_seed(0)
            loader = iter([(torch.rand(n), torch.rand(n)) for n in (4, 4, 1, 4)])
            weight = torch.ones(1, requires_grad=True)
            exec(source, dict(torch=torch, loader=loader, weight=weight))
            return [weight.item(), weight.grad.item(), len(list(loader))]
        print(json.dumps([list(map(train, pair)) for pair in {sources!r}]))
    """
    for before, after in last_json(box.python(compare)):
        assert after == pytest.approx(before, rel=1e-5)


def test_a_file_keeps_its_encoding(tmp_path):
    path = tmp_path / "train.py"
    path.write_bytes(f"# coding: latin-1\n{LOOP}".encode("latin-1"))
    program = program_with(path, 6, 6)
    (content,) = remedies.edited_files(
        [micro_batch.offer(program)[2], autocast.offer(program)[1]]
    ).values()
    assert content == f"# coding: latin-1\n{EDITED_LOOP}".encode("latin-1")


def test_a_line_with_several_statements_is_refused_by_name(tmp_path):
    path = tmp_path / "train.py"
    path.write_text("for x, y in loader: cost(net(x), y).backward()\n")
    with pytest.raises(NotOffered, match=r"several statements \(train.py:1\)"):
        remedies.edited_files([autocast.offer(program_with(path, 1, 1))[1]])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f()", "f(a=1, b=2)"),
        ("f((x))", "f((x), a=1, b=2)"),
        ("f('é', a=(3 +\n  4), gone=5)", "f('é', a=(1), b=2)"),
        ("f(p for p in x)", "f((p for p in x), a=1, b=2)"),
        ("f(x, **config)", "f(x, **dict(config, a=1, b=2))"),
        ("f(\n  x,  # why (not)\n)", "f(\n  x,  # why (not)\n  a=1,\n  b=2,\n)"),
        ("f(\n  x  # why,\n)", "f(\n  x, a=1, b=2  # why,\n)"),
        ("f(x, gone=5)", "f(x, a=1, b=2)"),
        ("f(gone=5, c=3)", "f(c=3, a=1, b=2)"),
    ],
)
def test_keywords_are_set_in_any_call(tmp_path, before, after):
    path = tmp_path / "train.py"
    path.write_text(f"é = {before}\n")
    source = Source(str(path))
    call = next(each for each in ast.walk(source.tree) if isinstance(each, ast.Call))
    edits = [Keyword(source, call, *each) for each in (("a", "1"), ("b", "2"), ("gone", None))]
    (content,) = remedies.edited_files([Change("", "", "", edits)]).values()
    assert content.decode() == f"é = {after}\n"


def test_the_chunked_losses_equal_pytorchs_and_transformers(box):
    helpers = chunked_loss._CROSS_ENTROPY.format(name="chunked", chunks=16, upcast=".float()")
    helpers += "\n" + chunked_loss._CAUSAL_LM.format(name="causal", cross_entropy="chunked")
    check = """
import json, torch
from transformers.loss.loss_utils import ForCausalLMLoss
logits, labels = torch.randn(3, 13, 7, requires_grad=True), torch.randint(7, (3, 13))
labels[0] = -100
flat = logits.flatten(0, 1), labels.flatten()
errors = []
for ours, theirs, given, options in [
    (chunked, torch.nn.functional.cross_entropy, flat, {"label_smoothing": 0.1}),
    (chunked, torch.nn.functional.cross_entropy, flat, {"reduction": "sum"}),
    (causal, ForCausalLMLoss, (logits, labels, 7), {}),
    (causal, ForCausalLMLoss, (logits, labels, 7), {"num_items_in_batch": torch.tensor(50)}),
]:
    a, b = ours(*given, **options), theirs(*given, **options)
    (da,), (db,) = (torch.autograd.grad(x, logits, retain_graph=True) for x in (a, b))
    errors += [abs(a / b - 1).item(), (da - db).abs().max().item()]
print(json.dumps(errors))
"""
    assert max(last_json(box.python(helpers + check))) < 1e-5
