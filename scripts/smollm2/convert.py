"""Downloads SmolLM2-360M-Instruct and writes it as GGUF, quantised to 8 bits.

Usage: convert.py OUTPUT. conda-forge's llama.cpp has no converter, and the usual one needs PyTorch.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
Q8 = gguf.GGMLQuantizationType.Q8_0


def add_shape(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_name(MODEL.partition("/")[2])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer: gguf.GGUFWriter, config: dict, tokenizer: dict) -> None:
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(Path(__file__).with_name("chat.jinja").read_text())


def add_weights(writer: gguf.GGUFWriter, config: dict, weights: bytes) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in sorted(safetensors.deserialize(weights)):
        if tensor["dtype"] != "BF16":
            sys.exit(f"{name} is {tensor['dtype']}, and only BF16 can be converted.")
        # A bfloat16 is the upper half of a float32.
        widened = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
        values = widened.view(np.float32).reshape(tensor["shape"])
        if heads := rotated.get(name.split(".")[-2]):
            # Transformers rotates the two halves of a head together; llama.cpp rotates neighbours.
            values = values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        target = names.get_name(name, try_suffixes=(".weight",))
        if values.ndim == 1:
            writer.add_tensor(target, values)
        else:
            writer.add_tensor(target, gguf.quantize(values, Q8), raw_dtype=Q8)


def main(output: Path) -> None:
    source = Path(snapshot_download(MODEL, allow_patterns=FILES, local_dir=output.with_suffix("")))
    config = json.loads((source / "config.json").read_bytes())
    partial = output.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, config, json.loads((source / "tokenizer.json").read_bytes()))
    add_weights(writer, config, (source / "model.safetensors").read_bytes())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(output)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
