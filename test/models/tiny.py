"""Checks both examples, from text to result, on tiny random models."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from _examples import refuses, run
from _tiny import WORDS, Bert, Llama

random = np.random.default_rng(2)


def draw(count: int) -> list[int]:
    return random.integers(3, len(WORDS), count).tolist()


def text(words: list[int]) -> str:
    return " ".join(WORDS[word] for word in words)


def changed(folder: Path, file: str = "config.json", **settings: object) -> Path:
    copy = shutil.copytree(folder, tempfile.mkdtemp(dir=folder.parent), dirs_exist_ok=True)
    path = Path(copy) / file
    before = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(before | settings))
    return path.parent


def check_embed(work: Path) -> None:
    folder, lines, saved = work / "bert", work / "lines.txt", work / "rows.npy"
    model = Bert(folder)
    # More tokens than one batch takes, in lines of every length.
    sentences = [draw(k % (Bert.MOST_TOKENS - 1)) for k in range(200)]
    expected, query = np.array([model.embed(it) for it in sentences]), draw(5)
    cosines = expected @ model.embed(query)
    nearest = [k for k in np.argsort(-cosines) if sentences[k]][:3]
    for start, newline in [("", "\n"), ("\ufeff", "\r\n")]:
        lines.write_bytes((start + "".join(text(it) + newline for it in sentences)).encode())
        printed = run("embed", folder, lines, "--output", saved, "--query", text(query), "--top", 3)
        np.testing.assert_allclose(np.load(saved), expected, rtol=0, atol=1e-5)
        assert printed == "".join(
            f"{cosines[k]:.3f}  {k + 1}: {text(sentences[k])}\n" for k in nearest
        )

    def refuses_embed(saying: str, folder: Path, contents: bytes = b"w3") -> None:
        lines.write_bytes(contents)
        refuses(saying, "embed", folder, lines, "--query", "w4")

    refuses_embed(f"line 2 of {lines} has 41 tokens", folder, b"w3\n" + text(draw(39)).encode())
    refuses_embed("is not UTF-8", folder, "w3".encode("utf-16"))
    refuses_embed("is not UTF-8", folder, "w3".encode("utf-16-le"))
    refuses_embed("is_decoder is true", changed(folder, is_decoder=True))
    refuses_embed("must divide hidden_size", changed(folder, num_attention_heads=7))
    denser = changed(folder)
    (denser / "modules.json").write_text(json.dumps([{}, {}, {"path": "2_Dense"}]))
    refuses_embed("is 2_Dense", denser)
    refuses_embed("has no text", folder, b" \n")
    refuses_embed("is not a folder", work / "absent")
    refuses_embed("has no config.json", work)
    refuses_embed("hidden_act is relu", changed(folder, hidden_act="relu"))
    refuses_embed("encoder.layer.2", changed(folder, num_hidden_layers=3))
    refuses_embed("tokenizer.json", changed(folder, "tokenizer.json", model=1))
    refuses("model_type is bert", "generate", folder, "w3")


def check_generate(work: Path) -> None:
    folder = work / "llama"
    model = Llama(folder)
    # One token, one batch, and two.
    for prompt in [draw(1), draw(9), draw(300)]:
        answer = model.follow(prompt, 20)
        assert run("generate", folder, text(prompt), "--tokens", 20) == text(answer) + "\n"

    stopping = changed(folder, "generation_config.json", eos_token_id=[1000, answer[5]])
    before = answer[: answer.index(answer[5])]
    assert run("generate", stopping, text(prompt), "--tokens", 20) == text(before) + "\n"

    template = (
        "{{ bos_token }} {{ messages[0].content }}{% if add_generation_prompt %} w8{% endif %}"
    )
    chatting = changed(folder, "tokenizer_config.json", chat_template=template, bos_token="w7")
    # Braces in a prompt are three unknown words, and no part of the template.
    for option, words in [("--", [7, 0, 0, 0, 8]), ("--raw", [0, 0, 0])]:
        printed = run("generate", chatting, "--tokens", 9, option, "{{ bos_token }}")
        assert printed == text(model.follow(words, 9)) + "\n"

    named = [{"name": "tools", "template": "w9"}, {"name": "default", "template": template}]
    listing = changed(chatting, "tokenizer_config.json", chat_template=named)
    assert run("generate", listing, "w3", "--tokens", 9) == text(model.follow([7, 3, 8], 9)) + "\n"

    bounds = {"float32": 1e-5, "bfloat16": 1e-5, "int8": 0.005, "int4": 0.05, "float4": 0.05}
    for weights, bound in bounds.items():
        printed = run("generate", folder, text(prompt), "--perplexity", "--weights", weights)
        error = abs(float(printed) / model.perplexity(prompt) - 1)
        assert error < bound and (error > 1e-5) == (bound > 1e-5), (weights, error)

    refuses("has 300 tokens", "generate", folder, text(prompt), "--tokens", 101)
    refuses("is empty", "generate", folder, "")
    refuses("is not UTF-8", "generate", folder, b"\xff")
    refuses("rope_scaling", "generate", changed(folder, rope_scaling={"factor": 2}), "w3")


with tempfile.TemporaryDirectory() as work:
    check_embed(Path(work))
    check_generate(Path(work))
print("models: both examples agree with NumPy")
