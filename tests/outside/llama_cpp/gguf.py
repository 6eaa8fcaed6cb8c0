"""Converts SmolLM2 from safetensors to GGUF version 3, since conda's llama.cpp has no converter.

Both formats hold bfloat16, so this only moves bytes and needs no arithmetic.
"""

import json
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ALIGNMENT = 32
# The format's numbers for the types of metadata, of tensors and of tokens.
UINT32, INT32, FLOAT32, BOOL, STRING, ARRAY = 4, 5, 6, 7, 8, 9
TENSOR_F32, TENSOR_BF16 = 0, 30
NORMAL_TOKEN, CONTROL_TOKEN = 1, 3

PARTS = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "input_layernorm": "attn_norm",
    "q_proj": "attn_q",
    "k_proj": "attn_k",
    "v_proj": "attn_v",
    "o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "gate_proj": "ffn_gate",
    "up_proj": "ffn_up",
    "down_proj": "ffn_down",
}

Value = bool | int | float | str | list[int] | list[str]


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: list[int]
    kind: int
    data: bytes


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    metadata = architecture(config) | vocabulary(config, tokenizer)
    tensors = read_tensors(source / "model.safetensors", head_size(config))

    header = bytearray(struct.pack("<4sIQQ", b"GGUF", 3, len(tensors), len(metadata)))
    for key, value in metadata.items():
        header += string(key) + typed(value)
    offset = 0
    for tensor in tensors:
        rank = len(tensor.shape)
        header += string(tensor.name)
        header += struct.pack(f"<I{rank}QIQ", rank, *reversed(tensor.shape), tensor.kind, offset)
        offset += len(padded(tensor.data))
    with target.open("wb") as output:
        output.write(padded(bytes(header)))
        output.writelines(padded(tensor.data) for tensor in tensors)


def architecture(config: Any) -> dict[str, Value]:
    return {
        "general.architecture": "llama",
        "llama.block_count": config["num_hidden_layers"],
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "llama.rope.dimension_count": head_size(config),
        "llama.rope.freq_base": float(config["rope_theta"]),
    }


def vocabulary(config: Any, tokenizer: Any) -> dict[str, Value]:
    by_id = sorted((number, token) for token, number in tokenizer["model"]["vocab"].items())
    control = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": [token for _, token in by_id],
        "tokenizer.ggml.token_type": [
            CONTROL_TOKEN if number in control else NORMAL_TOKEN for number, _ in by_id
        ],
        "tokenizer.ggml.merges": tokenizer["model"]["merges"],
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.ggml.add_bos_token": False,
    }


def head_size(config: Any) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def read_tensors(path: Path, rows_in_head: int) -> list[Tensor]:
    tensors = []
    with path.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        index.pop("__metadata__", None)
        body = file.tell()
        for key, entry in index.items():
            start, stop = entry["data_offsets"]
            file.seek(body + start)
            name, shape, data = rename(key), entry["shape"], file.read(stop - start)
            if name.endswith(("attn_q.weight", "attn_k.weight")):
                data = pair_rows(data, shape[0], rows_in_head)
            if len(shape) == 1:
                tensors.append(Tensor(name, shape, TENSOR_F32, widen(data)))
            else:
                tensors.append(Tensor(name, shape, TENSOR_BF16, data))
    return tensors


def rename(key: str) -> str:
    """Turns `model.layers.3.mlp.up_proj.weight` into `blk.3.ffn_up.weight`."""
    words = key.split(".")
    block = f"blk.{words[2]}." if words[1] == "layers" else ""
    return f"{block}{PARTS[words[-2]]}.weight"


def pair_rows(data: bytes, rows: int, rows_in_head: int) -> bytes:
    """The source rotates a head's first half with its second, and llama.cpp rotates neighbours."""
    size, half = len(data) // rows, rows_in_head // 2
    order = (
        row
        for head in range(0, rows, rows_in_head)
        for first in range(head, head + half)
        for row in (first, first + half)
    )
    return b"".join(data[row * size : (row + 1) * size] for row in order)


def widen(data: bytes) -> bytes:
    """llama.cpp wants norms as float32, of which a bfloat16 is the upper half."""
    return b"".join(b"\0\0" + data[at : at + 2] for at in range(0, len(data), 2))


def typed(value: Value) -> bytes:
    match value:
        case bool():
            return struct.pack("<I?", BOOL, value)
        case int():
            return struct.pack("<II", UINT32, value)
        case float():
            return struct.pack("<If", FLOAT32, value)
        case str():
            return struct.pack("<I", STRING) + string(value)
        case list():
            kind = STRING if isinstance(value[0], str) else INT32
            items = (string(it) if isinstance(it, str) else struct.pack("<i", it) for it in value)
            return struct.pack("<IIQ", ARRAY, kind, len(value)) + b"".join(items)


def string(text: str) -> bytes:
    encoded = text.encode()
    return struct.pack("<Q", len(encoded)) + encoded


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)
