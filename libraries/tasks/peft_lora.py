"""LoRA on a tiny Llama with gradient checkpointing; the adapter is saved, reloaded and merged."""

import copy
import json
import tempfile

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
base = LlamaForCausalLM(
    LlamaConfig(
        vocab_size=64,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.2,
        use_cache=False,
    )
)
untouched = copy.deepcopy(base)
base.gradient_checkpointing_enable()
model = get_peft_model(
    base,
    LoraConfig(
        task_type="CAUSAL_LM",
        r=4,
        lora_alpha=8,
        lora_dropout=0.1,
        target_modules=["q_proj", "v_proj"],
    ),
).train()
ids = torch.randint(0, 64, (4, 12))
optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=5e-3)
losses = []
for _ in range(4):
    loss = model(input_ids=ids, labels=ids).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
with tempfile.TemporaryDirectory() as folder, torch.no_grad():
    model.save_pretrained(folder)
    merged = PeftModel.from_pretrained(untouched, folder).merge_and_unload().eval()
    merged_loss = merged(input_ids=ids, labels=ids).loss.item()
print(
    json.dumps(
        {
            "losses": losses,
            "merged_loss": merged_loss,
            "parameters": list(model.get_nb_trainable_parameters()),
        }
    )
)
