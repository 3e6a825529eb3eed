"""Distillation as the transformers guide does it: a `Trainer` whose loss runs the teacher.

Arguments: the teacher's folder, the student's, and the folder of SST-2.
"""

import csv
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch.nn import functional
from transformers import AutoModelForSequenceClassification as Classifier
from transformers import AutoTokenizer, Trainer, TrainingArguments

TEMPERATURE = 2
# Without hardware for it, bf16 would only slow the peer down.
BF16 = "bf16" in Path("/proc/cpuinfo").read_text()


class Distiller(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        inputs = {name: inputs[name] for name in ("input_ids", "attention_mask")}
        with torch.no_grad():
            targets = functional.softmax(teacher(**inputs).logits.float() / TEMPERATURE, dim=1)
        guesses = functional.log_softmax(model(**inputs).logits / TEMPERATURE, dim=1)
        return functional.kl_div(guesses, targets, reduction="batchmean") * TEMPERATURE**2


def read(name):
    with Path(sys.argv[3], name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


started = time.perf_counter()
torch.manual_seed(0)
teacher = Classifier.from_pretrained(sys.argv[1], dtype="bfloat16" if BF16 else "float32").eval()
student = Classifier.from_pretrained(sys.argv[2], num_labels=2)
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
tokens = tokenizer([row["text"] for row in read("train.csv")], truncation=True)["input_ids"]
with TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder,
        num_train_epochs=3,
        per_device_train_batch_size=32,
        learning_rate=3e-4,
        warmup_steps=50,
        bf16=BF16,
        use_cpu=True,
        train_sampling_strategy="group_by_length",
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    rows = [{"input_ids": ids} for ids in tokens]
    Distiller(student, arguments, train_dataset=rows, processing_class=tokenizer).train()
    student.save_pretrained(folder)
seconds = time.perf_counter() - started

dev = read("dev.csv")
inputs = tokenizer([row["text"] for row in dev], padding=True, return_tensors="pt")
with torch.no_grad():
    chosen = student.eval()(inputs["input_ids"], inputs["attention_mask"]).logits.argmax(dim=1)
score = (chosen == torch.tensor([int(row["label"]) for row in dev])).double().mean().item()
print(json.dumps({"score": score, "seconds": seconds, "parameters": student.num_parameters()}))
