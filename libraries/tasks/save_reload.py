"""save_pretrained in shards with tied weights, reloading in two dtypes, and safetensors alone."""

import json
import os
import tempfile

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, LlamaConfig

torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=64,
    hidden_size=32,
    intermediate_size=48,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    tie_word_embeddings=True,
    initializer_range=0.2,
)
model = AutoModelForCausalLM.from_config(config).eval()
ids = torch.randint(0, 64, (2, 9))
with tempfile.TemporaryDirectory() as folder, torch.no_grad():
    model.save_pretrained(folder, max_shard_size="30KB")
    shards = [name for name in os.listdir(folder) if name.endswith(".safetensors")]
    again = AutoModelForCausalLM.from_pretrained(folder)
    small = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    losses = [m(ids, labels=ids).loss.item() for m in (model, again)]
    path = os.path.join(folder, "extra.st")
    save_file({"table": small.lm_head.weight}, path)
    with safe_open(path, "pt") as file:
        corner = file.get_slice("table")[1:2, :3].float().flatten().tolist()
    result = {
        "shards": len(shards),
        "losses": losses,
        "tied": str(again.lm_head.weight is again.model.embed_tokens.weight),
        "dtype": str(load_file(path)["table"].dtype),
        "corner": corner,
        "parameters": again.num_parameters(),
    }
print(json.dumps(result))
