"""Mean-pooled sentence embeddings of a padded batch from a pretrained BERT; then a new head."""

import json

import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
texts = [
    "The ferry leaves at dawn.",
    "A boat departs early in the morning, before the town wakes.",
    "Bread needs yeast.",
]
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModel.from_pretrained(NAME).eval()
batch = tokenizer(texts, padding=True, return_tensors="pt")
with torch.inference_mode():
    hidden = model(**batch).last_hidden_state
mask = batch["attention_mask"].unsqueeze(-1).to(hidden.dtype)
pooled = (hidden * mask).sum(1) / mask.sum(1)
unit = torch.nn.functional.normalize(pooled, dim=1)
top = unit[0].abs().topk(4)
torch.manual_seed(
    0
)  # building the model must draw no random numbers, except for the weights that the file lacks
classifier = AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=3)
print(
    json.dumps(
        {
            "shape": list(hidden.shape),
            "norms": pooled.norm(dim=1).tolist(),
            "cosine": (unit[0] @ unit[1]).item(),
            "largest": top.values.tolist(),
            "largest_at": top.indices.tolist(),
            "new_head": classifier.classifier.weight[:, 0].tolist(),
            "next_random": torch.rand(1).item(),
        }
    )
)
