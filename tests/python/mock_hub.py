"""A Hugging Face hub on loopback, which serves models of any size without storing them."""

import collections
import hashlib
import http.server
import json
import math
import re
import threading
from urllib.parse import unquote, urlsplit

COMMIT = "1" * 40
ITEM_SIZES = {"BF16": 2, "F32": 4, "I64": 8}
# Every byte of every tensor. In bfloat16 and float32 that is about 0.0115.
FILLING = 0x3C


class Weights:
    """A safetensors file. `tensors` gives each name's type and shape."""

    def __init__(self, tensors):
        index, end = {"__metadata__": {"format": "pt"}}, 0
        for name, (kind, shape) in sorted(tensors.items()):
            start, end = end, end + ITEM_SIZES[kind] * math.prod(shape)
            index[name] = {"dtype": kind, "shape": shape, "data_offsets": [start, end]}
        header = json.dumps(index).encode()
        header += b" " * (-len(header) % 8)
        self.head = len(header).to_bytes(8, "little") + header
        self.size = len(self.head) + end

    def __len__(self):
        return self.size

    def __getitem__(self, part):
        start, stop, _ = part.indices(self.size)
        return self.head[start:stop].ljust(stop - start, bytes([FILLING]))


def llama(width, mlp, layers, heads, key_heads, vocabulary, layers_per_file):
    """The files of such a model, and its number of parameters."""
    keys = width // heads * key_heads
    shapes = {"input_layernorm": [width], "post_attention_layernorm": [width]}
    for letter, rows in zip("qkvo", (width, keys, keys, width), strict=True):
        shapes[f"self_attn.{letter}_proj"] = [rows, width]
    shapes |= {f"mlp.{name}_proj": [mlp, width] for name in ("gate", "up")}
    shapes["mlp.down_proj"] = [width, mlp]
    shards = [{"model.embed_tokens": [vocabulary, width]}]
    for first in range(0, layers, layers_per_file):
        numbers = range(first, min(first + layers_per_file, layers))
        shards.append(
            {f"model.layers.{n}.{name}": shapes[name] for n in numbers for name in shapes}
        )
    shards.append({"model.norm": [width], "lm_head": [vocabulary, width]})
    files, places = {}, {}
    for number, shard in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        files[name] = Weights({f"{key}.weight": ("BF16", shape) for key, shape in shard.items()})
        places |= {f"{key}.weight": name for key in shard}
    config = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "dtype": "bfloat16",
        "hidden_size": width,
        "intermediate_size": mlp,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": key_heads,
        "vocab_size": vocabulary,
        "tie_word_embeddings": False,
    }
    files["config.json"] = json.dumps(config).encode()
    files["model.safetensors.index.json"] = json.dumps(
        {"metadata": {}, "weight_map": places}
    ).encode()
    return files, sum(math.prod(shape) for shard in shards for shape in shard.values())


def llama_70b():
    return llama(8192, 28672, 80, 64, 8, 128256, 3)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # One packet for each reply, or each would wait for an acknowledgement.

    def log_message(self, *_):
        pass

    def reply(self, status, content=b"", part=slice(None), **headers):
        start, stop, _ = part.indices(len(content))
        self.send_response(status)
        for name, value in (headers | {"Content-Length": stop - start}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        for at in range(start, stop, 1 << 20) if self.command == "GET" else ():
            piece = content[at : min(at + (1 << 20), stop)]
            self.server.sent[self.path.rpartition("/")[2]] += len(piece)
            self.wfile.write(piece)

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        is_api, repository, rest = re.fullmatch(r"(/api/models)?/([^/]+/[^/]+)(.*)", path).groups()
        files = self.server.models.get(repository)
        if repository == "someone/gated":
            return self.reply(403, X_Error_Code="GatedRepo", X_Error_Message="Ask the owner first.")
        if files is None:
            return self.reply(404, X_Error_Code="RepoNotFound")
        if is_api:
            return self.reply(200, json.dumps(self.describe(repository, rest, files)).encode())
        name = rest.split("/", 3)[3]
        if name not in files:
            return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=COMMIT)
        known = {"X_Repo_Commit": COMMIT, "ETag": f'"{self.hash_of(repository, name)}"'}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if wanted and self.server.sends_parts:
            return self.reply(206, files[name], slice(int(wanted[1]), int(wanted[2]) + 1), **known)
        return self.reply(200, files[name], **known)

    do_HEAD = do_GET

    def hash_of(self, repository, name):
        return hashlib.sha1(f"{repository}/{name}".encode()).hexdigest()

    def describe(self, repository, rest, files):
        if rest.startswith("/tree"):
            return [
                {
                    "type": "file",
                    "path": name,
                    "size": len(file),
                    "oid": self.hash_of(repository, name),
                }
                for name, file in files.items()
            ]
        return {"id": repository, "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}


class Hub(http.server.ThreadingHTTPServer):
    """`models` gives each repository's files, and `sent` counts the bytes of each."""

    request_queue_size = 128

    def __init__(self, models):
        super().__init__(("127.0.0.1", 0), Handler)
        self.models, self.sent, self.sends_parts = models, collections.Counter(), True
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """A client hangs up when it gets a whole file in place of a part."""

    def environment(self, home):
        return {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(home),
            "HF_HUB_DISABLE_UPDATE_CHECK": "1",
            "NO_PROXY": "127.0.0.1",
            "USE_HUB_KERNELS": "NO",
        }

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
