# To repeat this run: lazylora train --config THIS_FILE --run NEW_FOLDER  (e5cb5cca04093f98)
lazylora-config: 1
model: /models/tiny
data:
- /data/a.jsonl
- '/data/b: c.jsonl'
optimizer: adamw
no-shuffle: true
lr: 0.002
for: llama.cpp
batch-tokens: 65
memory: 900M
precision: fp32
activations: bf16
