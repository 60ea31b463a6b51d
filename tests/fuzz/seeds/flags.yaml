model: .
data: [a.jsonl, "~/b: c.csv"]
eval_data:
  - held.jsonl
--lr: 1e-3
rank: 8
targets: [q_proj, experts]
layers: 2-5,7
no-shuffle: yes
memory: 2.5G
batch-tokens: auto
loss: dpo
beta: ~
for: llama.cpp
variant: ['a:lr=1e-3,rank=4', 'b:beta=0.2,targets=q_proj,v_proj']
notify: echo done
