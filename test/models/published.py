"""Checks both examples against transformers, and prints the perplexity that quantising costs."""

import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from _examples import run
from huggingface_hub import snapshot_download

ROOT = Path(__file__).resolve().parents[2]
# Debian's copy: some thousand tokens of prose that never changes.
LICENCE = Path("/usr/share/common-licenses/Apache-2.0")

torch.set_grad_enabled(False)


def load(repository: str, kind: type) -> tuple:
    folder = snapshot_download(repository, allow_patterns=["*.json", "model.safetensors"])
    model = kind.from_pretrained(folder, dtype=torch.float32)  # type: ignore[attr-defined]
    return folder, transformers.AutoTokenizer.from_pretrained(folder), model


def check_embed(work: Path) -> None:
    folder, tokenizer, model = load(
        "sentence-transformers/all-MiniLM-L6-v2", transformers.AutoModel
    )
    lines = (ROOT / "README.md").read_text().splitlines()
    lines += ["Ça coûte 5 €, 東京では。🙂", "long " * 510]
    (work / "lines.txt").write_text("\n".join(lines))
    run("embed", folder, work / "lines.txt", "--output", work / "rows.npy")
    states = [model(**tokenizer(it, return_tensors="pt")).last_hidden_state for it in lines]
    expected = torch.nn.functional.normalize(torch.cat([it.mean(1) for it in states]))
    error = np.abs(np.load(work / "rows.npy") - expected.numpy()).max()
    print(f"embed: the greatest error in {len(lines)} lines is {error:.1e}")
    assert error < 1e-5


def check_generate() -> None:
    folder, tokenizer, model = load(
        "HuggingFaceTB/SmolLM2-135M-Instruct", transformers.AutoModelForCausalLM
    )
    for prompt in ["Why is the sky blue?", "Écris un poème sur l'été 🌞", "Sort a list in OCaml."]:
        given = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
        )
        chosen = model.generate(**given, max_new_tokens=20, do_sample=False)
        answer = tokenizer.decode(chosen[0, given.input_ids.numel() :], skip_special_tokens=True)
        for weights in ["float32", "bfloat16"]:
            printed = run("generate", folder, prompt, "--tokens", 20, "--weights", weights)
            assert printed == answer + "\n", (printed, answer)

    text = " ".join(LICENCE.read_text().split())
    tokens = tokenizer(text, return_tensors="pt").input_ids
    expected = float(model(tokens, labels=tokens).loss.exp())
    print(f"perplexity of {tokens.numel()} tokens: {expected:.4f} by transformers")
    for weights, bound in {"bfloat16": 1e-4, "int8": 0.02, "int4": 0.6, "float4": 0.8}.items():
        found = float(run("generate", folder, text, "--perplexity", "--weights", weights))
        print(f"  {weights}: {found:.4f}, {found / expected - 1:+.1%}")
        assert abs(found / expected - 1) < bound


with tempfile.TemporaryDirectory() as work:
    check_embed(Path(work))
check_generate()
