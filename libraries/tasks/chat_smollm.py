"""A chat model with rotary positions and grouped queries, stored in bfloat16, run in float32."""

import json

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
chat = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "What is the capital of Italy?"},
]
batch = tokenizer.apply_chat_template(
    chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
)
out = model.generate(
    **batch, max_new_tokens=7, do_sample=False, output_logits=True, return_dict_in_generate=True
)
top = out.logits[0][0].topk(3)
print(
    json.dumps(
        {
            "reply": tokenizer.decode(out.sequences[0, batch["input_ids"].shape[1] :]),
            "first_ids": top.indices.tolist(),
            "first_logits": top.values.tolist(),
        }
    )
)
