"""`memgauge.tensors` and `memgauge.clear_tracebacks`, outside a notebook."""

import pytest

from harness import MiB, last_json, line_number

HOLDERS = """
    import gc, json, torch
    from torch import nn
    import library
    IMPORT_EARLY
    def block(mib): return torch.empty(mib, 1 << 18, device="cuda")
    class Node: pass
    gc.disable()
    model = nn.Linear(1024, 2048, bias=False).cuda()
    optimizer = torch.optim.SGD(model.parameters())
    loss = model(torch.ones(3072, 1024, device="cuda")).sum()
    history = {"best": [block(20)]}
    corner = block(22)[:1]
    many = [block(1) for _ in range(300)]
    library.CACHE["key"] = block(24)
    library.Registry.kept = block(26)
    node = Node(); node.itself = node; node.tensor = block(28); del node
    torch.cuda.caching_allocator_alloc(100 << 20)  # No tensor has it, and it outweighs the cycle.
    try:
        (lambda inside: 1 / 0)(block(30))
    except ZeroDivisionError as error:
        saved = error
    def main():
        local = block(32)
        import memgauge
        before = torch.cuda.memory_allocated()
        rows = memgauge.tensors("cuda:0")
        assert before == torch.cuda.memory_allocated() == sum(row.bytes for row in rows)
        assert rows[0]["bytes"] == rows[0].bytes and "history['best'][0]" in repr(rows)
        print(json.dumps(rows))
    main()
"""


@pytest.mark.own_start
@pytest.mark.every_torch
@pytest.mark.parametrize("is_late", [False, True])
def test_every_tensor_has_its_holder_also_after_a_late_import(box, is_late):
    box.write("CACHE = {}\nclass Registry: pass", "library.py")
    script = HOLDERS.replace("IMPORT_EARLY", "" if is_late else "import memgauge")
    rows = {row["holder"]: row for row in last_json(box.python(script, gpu=[]))}
    assert {holder: row["shape"] for holder, row in rows.items() if holder} == {
        "model": [2048, 1024],
        "loss": [],
        "loss.grad_fn": [3072, 1024],
        "history['best'][0]": [20, 1 << 18],
        "corner": [22, 1 << 18],
        "many[*]": [1, 1 << 18],
        "library.CACHE['key']": [24, 1 << 18],
        "library.Registry.kept": [26, 1 << 18],
        "the reference cycle Node.itself": [28, 1 << 18],
        "saved": [30, 1 << 18],
        "local": [32, 1 << 18],
    }
    assert (rows["many[*]"]["count"], rows["many[*]"]["bytes"]) == (300, 300 * MiB)
    line = None if is_late else line_number(box.folder / "train.py", "def block")
    assert (rows["local"]["dtype"], rows["local"]["line"]) == ("float32", line)


def test_tensors_without_hooks_and_with_bad_names(box):
    box.python(
        """
        import memgauge, pytest, torch
        assert memgauge.tensors() == memgauge.tensors("cuda:0") == []
        assert not torch.cuda.is_initialized()
        x = torch.empty(1000, 1000, device="cuda")
        rows = memgauge.tensors(x.device)
        assert (rows[0].holder, rows[0].shape) == ("x", [1000, 1000])
        assert sum(row.bytes for row in rows) == torch.cuda.memory_allocated()
        for name in ("host", "gpu", "cuda:7"):
            pytest.raises(ValueError, memgauge.tensors, name)
        """,
        gpu=[],
        env={"MEMGAUGE_HOOKS": "none"},
    )


def test_clear_tracebacks_frees_what_exceptions_hold_and_nothing_else(box):
    box.python(
        """
        import gc, traceback, weakref, memgauge, torch
        def block(mib): return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
        def caught(function):
            try: function()
            except ValueError as error: return error
        def fail(shared):
            own = block(2)
            raise ValueError
        def generate():
            state = block(4)
            try: raise ValueError
            except ValueError as error: yield error
            yield state.numel()
        class Node: pass
        gc.disable()
        garbage = Node(); garbage.itself = garbage; garbage = weakref.ref(garbage)
        mine = block(8)
        saved = caught(lambda: fail(mine))
        generator = generate()
        from_generator = next(generator)
        assert memgauge.clear_tracebacks() == 2 << 20
        assert torch.cuda.memory_allocated() == 12 << 20
        assert garbage() is not None and len(traceback.extract_tb(saved.__traceback__)) == 3
        assert next(generator) == 4 << 20
        assert memgauge.clear_tracebacks() == 0

        def fail_in_closure():
            node = Node(); node.itself = node; node.tensor = block(16)
            def inner(): raise ValueError(type(node))
            inner()
        saved = caught(fail_in_closure)
        assert memgauge.clear_tracebacks() == 16 << 20
        assert torch.cuda.memory_allocated() == 12 << 20
        """,
        gpu=[],
    )
