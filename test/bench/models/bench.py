"""Times the two example models beside their peers, from tokens to results."""

import argparse
import inspect
import os
import re
import subprocess
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

# Before PyTorch starts: huge pages for its fresh outputs, as ours have.
os.environ["THP_MEM_ALLOC_ENABLE"] = "1"

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download, snapshot_download

# The seconds that a run took, and its result.
Outcome = tuple[float, np.ndarray]
Contestants = dict[str, Callable[[], Outcome]]

PROMPT, STEPS = 32, 32
# Idle threads spin for a while, and would take the next contestant's cores.
PAUSE = 0.15

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("ours", help=argparse.SUPPRESS)
parser.add_argument("pattern", nargs="?", default="", help="only the rows that have this")
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--rounds", type=int, default=7)
parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
parser.add_argument("--bert", help="a folder, in place of all-MiniLM-L6-v2")
parser.add_argument("--llama", help="a folder, in place of SmolLM2-135M-Instruct")
options = parser.parse_intermixed_args()


def download(repository: str) -> str:
    return snapshot_download(repository, allow_patterns=["*config.json", "model.safetensors"])


bert = options.bert or download("sentence-transformers/all-MiniLM-L6-v2")
llama = options.llama or download("HuggingFaceTB/SmolLM2-135M-Instruct")
torch.set_num_threads(options.threads)
torch.set_grad_enabled(False)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
server = subprocess.Popen(
    [options.ours, options.device, bert, llama],
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    text=True,
    env=os.environ | {"NX_ARRAY_THREADS": str(options.threads)},
)


def ours(*request: object) -> Outcome:
    assert server.stdin and server.stdout
    print(*request, file=server.stdin, flush=True)
    seconds, *result = map(float, server.stdout.readline().split())
    return seconds, np.array(result)


def timed(run: Callable[[], np.ndarray]) -> Outcome:
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def tokens(count: int, length: int) -> np.ndarray:
    return (1000 + np.arange(count * length) * 7919 % 20000).reshape(count, length)


@cache
def pytorch_model(kind: Any, folder: str, dtype: str) -> Any:
    return kind.from_pretrained(folder, dtype=getattr(torch, dtype)).to(options.device)


@cache
def onnx_session() -> Any:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])


def embedders(count: int, length: int) -> Contestants:
    ids = tokens(count, length)
    model = pytorch_model(transformers.AutoModel, bert, "float32")
    model.pooler = None

    def pytorch() -> np.ndarray:
        states = model(torch.from_numpy(ids).to(options.device)).last_hidden_state
        return torch.nn.functional.normalize(states.mean(1)).cpu().numpy()[-1]

    def onnx() -> np.ndarray:
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = onnx_session().run(None, given)[0].mean(1)[-1]
        return mean / np.linalg.norm(mean)

    peers = {"PyTorch": pytorch}
    if options.device == "cpu" and not options.bert:
        peers["ONNX Runtime"] = onnx
    contestants: Contestants = {name: partial(timed, run) for name, run in peers.items()}
    return {"ours": partial(ours, "embed", "float32", count, length)} | contestants


def pytorch_generates(dtype: str, length: int, steps: int) -> Outcome:
    """By a plain loop, which is faster than `generate`."""
    model = pytorch_model(transformers.AutoModelForCausalLM, llama, dtype)
    # Its argument has had two names.
    name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    settings = {name: transformers.DynamicCache(), "logits_to_keep": 1}

    def follow(ids: np.ndarray, count: int) -> np.ndarray:
        chosen = []
        for _ in range(count):
            given = torch.from_numpy(ids).to(options.device)
            chosen.append(int(model(given, **settings).logits.argmax()))
            ids = np.array([chosen[-1:]])
        return np.array(chosen, np.int64)

    reading, first = timed(lambda: follow(tokens(1, length), 1))
    writing, others = timed(lambda: follow(first[None], steps))
    return writing if steps else reading, np.concatenate([first, others])


def generators(length: int, steps: int, formats: str) -> Contestants:
    contestants: Contestants = {}
    for weights in formats.split():
        contestants[f"ours, {weights}"] = partial(ours, "generate", weights, length, steps)
    for dtype in ["bfloat16", "float32"]:
        contestants[f"PyTorch, {dtype}"] = partial(pytorch_generates, dtype, length, steps)
    return contestants


def race(case: str, make: Callable[[], Contestants], steps: int = 0) -> None:
    if not re.search(options.pattern, case):
        return
    contestants = make()
    first = {name: run() for name, run in contestants.items()}
    # Narrower arithmetic, or quantised weights, may choose other tokens.
    exact = [first[name][1] for name in first if not re.search("int|float4|PyTorch, b", name)]
    assert all(np.abs(result - exact[0]).max() < 1e-5 for result in exact), f"{case}: they differ"
    least = dict.fromkeys(contestants, np.inf)
    for _ in range(options.rounds):
        for name, run in contestants.items():
            time.sleep(PAUSE)
            until = time.perf_counter() + PAUSE
            while time.perf_counter() < until:
                least[name] = min(least[name], run()[0])
    for name, seconds in least.items():
        figure = f"{steps / seconds:.1f} tokens a second" if steps else f"{1e3 * seconds:.2f} ms"
        print(f"{case:26} {name:18} {figure}", flush=True)


race("embed 32 x 128 tokens", partial(embedders, 32, 128))
race("embed 1 x 16 tokens", partial(embedders, 1, 16))
race("read a prompt of 128", partial(generators, 128, 0, "bfloat16 int4"))
race("generate", partial(generators, PROMPT, STEPS, "bfloat16 float32 int8 int4 float4"), STEPS)
