"""Trainer on a tiny BERT: accumulation, clipping, evaluation, and resuming from a checkpoint."""

import json
import os
import tempfile

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(0)
tokens = torch.randint(1, 50, (32, 10))
data = [{"input_ids": row, "labels": int(row[0] > 25)} for row in tokens]
config = BertConfig(
    vocab_size=50,
    hidden_size=16,
    num_hidden_layers=2,
    num_attention_heads=2,
    intermediate_size=32,
    max_position_embeddings=16,
    initializer_range=0.2,
)


def make_trainer(folder):
    set_seed(1)
    arguments = TrainingArguments(
        folder,
        max_steps=4,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
        learning_rate=5e-3,
        weight_decay=0.01,
        logging_steps=1,
        save_steps=2,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
        seed=2,
    )
    return Trainer(
        BertForSequenceClassification(config), arguments, train_dataset=data, eval_dataset=data[:8]
    )


with tempfile.TemporaryDirectory() as folder:
    trainer = make_trainer(folder)
    trainer.train()
    steps = [entry for entry in trainer.state.log_history if "loss" in entry]
    evaluated = trainer.evaluate()["eval_loss"]
    resumed = make_trainer(folder)
    resumed.train(resume_from_checkpoint=os.path.join(folder, "checkpoint-2"))
    evaluated_again = resumed.evaluate()["eval_loss"]
print(
    json.dumps(
        {
            "losses": [s["loss"] for s in steps],
            "grad_norms": [s["grad_norm"] for s in steps],
            "eval_loss": evaluated,
            "resumed_eval_loss": evaluated_again,
        }
    )
)
