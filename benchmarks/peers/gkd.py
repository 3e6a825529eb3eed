"""TRL's GKD trainer as plain forward KL over the whole vocabulary.

Arguments: the teacher's folder, the student's, a JSON file of token rows and settings, and the
folder to save in.
"""

import json
import resource
import sys
import time
from pathlib import Path

from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl.experimental.gkd import GKDConfig, GKDTrainer

# Without hardware for it, bf16 would only slow the peer down.
BF16 = "bf16" in Path("/proc/cpuinfo").read_text()

work = json.loads(Path(sys.argv[3]).read_text())
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
tokenizer.pad_token = tokenizer.eos_token
rows = [
    {"prompt": "", "input_ids": ids, "completion_mask": [0] + [1] * (len(ids) - 1)}
    for ids in work["rows"]
]
trainer = GKDTrainer(
    AutoModelForCausalLM.from_pretrained(sys.argv[2]),
    AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype="bfloat16" if BF16 else "float32"),
    GKDConfig(
        sys.argv[4],
        lmbda=0,
        beta=0,
        temperature=1,
        num_train_epochs=work["epochs"],
        per_device_train_batch_size=work["batch_size"],
        learning_rate=work["learning_rate"],
        warmup_steps=0.05,
        gradient_checkpointing=False,
        bf16=BF16,
        use_cpu=True,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    ),
    train_dataset=Dataset.from_list(rows),
    processing_class=tokenizer,
)
started = time.perf_counter()
trainer.train()
seconds = time.perf_counter() - started
trainer.model.save_pretrained(sys.argv[4])
peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps({"seconds": seconds, "bytes": peak}))
