"""Tiny random models: their folders, and what they compute, in float64."""

import json
import math
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

WORDS = ["[UNK]", "[CLS]", "[SEP]", *(f"w{k}" for k in range(3, 97))]
WIDTH, INNER, HEADS, SHARED_HEADS, LAYERS = 64, 96, 4, 2, 2
SIZE = WIDTH // HEADS
BASE = 500.0


def save(folder: Path, weights: dict[str, np.ndarray], config: dict, has_marks: bool) -> None:
    """With marks, the tokenizer puts token 1 before a text, and token 2 after it."""
    folder.mkdir()
    save_file(weights, folder / "model.safetensors")
    sizes = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": LAYERS}
    (folder / "config.json").write_text(json.dumps(sizes | config))
    marks = {"type": "BertProcessing", "cls": [WORDS[1], 1], "sep": [WORDS[2], 2]}
    tokenizer: dict[str, object] = {
        "version": "1.0",
        # As all-MiniLM-L6-v2's does, it asks for something that the examples must not do.
        "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": marks if has_marks else None,
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": False},
        "model": {
            "type": "WordPiece",
            "unk_token": WORDS[0],
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: k for k, word in enumerate(WORDS)},
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def softmax(x: np.ndarray) -> np.ndarray:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def in_heads(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), -1, SIZE).swapaxes(0, 1)


def attend(q: np.ndarray, k: np.ndarray, v: np.ndarray, mask: np.ndarray | float) -> np.ndarray:
    mixed = softmax(q @ k.mT / math.sqrt(SIZE) + mask) @ v
    return mixed.swapaxes(0, 1).reshape(-1, WIDTH)


class Model:
    """It draws each weight the first time that it is used."""

    def __init__(self, dtype: type) -> None:
        self.dtype, self.random = dtype, np.random.default_rng(1)
        self.weights: dict[str, np.ndarray] = {}

    def get(self, name: str, *shape: int, spread: float = 1) -> np.ndarray:
        if name not in self.weights:
            self.weights[name] = self.random.normal(0, spread, shape).astype(self.dtype)
        return self.weights[name].astype(np.float64)

    def matrix(self, name: str, x: np.ndarray, outputs: int) -> np.ndarray:
        inputs = x.shape[-1]
        return x @ self.get(f"{name}.weight", outputs, inputs, spread=inputs**-0.5).T


class Bert(Model):
    MOST_TOKENS = 40

    def __init__(self, folder: Path) -> None:
        super().__init__(np.float32)
        self.embed([3])
        save(folder, self.weights, {"model_type": "bert", "layer_norm_eps": 1e-3}, has_marks=True)

    def linear(self, name: str, x: np.ndarray, outputs: int = WIDTH) -> np.ndarray:
        return self.matrix(name, x, outputs) + self.get(f"{name}.bias", outputs, spread=0.3)

    def norm(self, name: str, x: np.ndarray) -> np.ndarray:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-3)
        scale, bias = (self.get(f"{name}.LayerNorm.{it}", WIDTH) for it in ["weight", "bias"])
        return x * scale + bias

    def embed(self, words: list[int]) -> np.ndarray:
        def table(name: str, rows: int) -> np.ndarray:
            return self.get(f"embeddings.{name}_embeddings.weight", rows, WIDTH)

        x = table("word", len(WORDS))[[1, *words, 2]] + table("token_type", 2)[0]
        x = self.norm("embeddings", x + table("position", self.MOST_TOKENS)[: len(x)])
        for layer in (f"encoder.layer.{i}" for i in range(LAYERS)):
            names = [f"{layer}.attention.self.{it}" for it in ["query", "key", "value"]]
            q, k, v = (in_heads(self.linear(name, x)) for name in names)
            mixed = self.linear(f"{layer}.attention.output.dense", attend(q, k, v, 0))
            x = self.norm(f"{layer}.attention.output", x + mixed)
            wide = self.linear(f"{layer}.intermediate.dense", x, INNER)
            wide *= (1 + np.vectorize(math.erf)(wide / math.sqrt(2))) / 2
            x = self.norm(f"{layer}.output", x + self.linear(f"{layer}.output.dense", wide))
        return x.mean(0) / np.linalg.norm(x.mean(0))


class Llama(Model):
    MOST_TOKENS = 400

    def __init__(self, folder: Path) -> None:
        super().__init__(ml_dtypes.bfloat16)
        self.logits([3])
        config = {
            "model_type": "llama",
            "num_key_value_heads": SHARED_HEADS,
            "max_position_embeddings": self.MOST_TOKENS,
            "rms_norm_eps": 1e-3,
            "rope_parameters": {"rope_type": "default", "rope_theta": BASE},
        }
        save(folder, self.weights, config, has_marks=False)

    def norm(self, name: str, x: np.ndarray) -> np.ndarray:
        return (
            x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-3) * self.get(f"{name}.weight", WIDTH)
        )

    def logits(self, words: list[int]) -> np.ndarray:
        """With no cache: it reads all the words each time."""
        angles = np.outer(np.arange(len(words)), BASE ** -np.linspace(0, 1, SIZE // 2, False))
        mask = np.where(np.tri(len(words)), 0, -np.inf)

        def rotate(x: np.ndarray) -> np.ndarray:
            points = (x[..., : SIZE // 2] + 1j * x[..., SIZE // 2 :]) * np.exp(1j * angles)
            return np.concatenate([points.real, points.imag], -1)

        x = self.get("model.embed_tokens.weight", len(WORDS), WIDTH)[words]
        for layer in (f"model.layers.{i}" for i in range(LAYERS)):
            y = self.norm(f"{layer}.input_layernorm", x)
            q, k, v = (
                in_heads(self.matrix(f"{layer}.self_attn.{name}_proj", y, heads * SIZE))
                for name, heads in [("q", HEADS), ("k", SHARED_HEADS), ("v", SHARED_HEADS)]
            )
            k, v = (it.repeat(HEADS // SHARED_HEADS, 0) for it in [k, v])
            mixed = attend(rotate(q), rotate(k), v, mask)
            x = x + self.matrix(f"{layer}.self_attn.o_proj", mixed, WIDTH)
            y = self.norm(f"{layer}.post_attention_layernorm", x)
            gate, up = (self.matrix(f"{layer}.mlp.{it}_proj", y, INNER) for it in ["gate", "up"])
            x = x + self.matrix(f"{layer}.mlp.down_proj", gate / (1 + np.exp(-gate)) * up, WIDTH)
        return self.matrix("lm_head", self.norm("model.norm", x), len(WORDS))

    def follow(self, words: list[int], count: int) -> list[int]:
        chosen: list[int] = []
        for _ in range(count):
            chosen.append(int(self.logits(words + chosen)[-1].argmax()))
        return chosen

    def perplexity(self, words: list[int]) -> float:
        chances = softmax(self.logits(words))[np.arange(len(words) - 1), words[1:]]
        return float(np.exp(-np.log(chances).mean()))
