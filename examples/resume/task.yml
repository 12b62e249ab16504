# Training on two nodes that outlasts evictions, time limits, crashes and dead nodes:
#   inspan apply -f examples/resume/task.yml
# It uses the nodes' own PyTorch. Where they have none, add `image: pytorch/pytorch`.
type: task
name: resume
nodes: 2
files: [train.py]
commands:
  # Left to itself gloo listens on the address of the host's name, which is often a loopback one.
  - address=$(echo "$INSPAN_NODES_IPS" | sed -n "$((INSPAN_NODE_RANK + 1))p")
  - export GLOO_SOCKET_IFNAME=$(ip -o address show to "$address" | cut -d' ' -f2)
  # Debian 12's torchrun crashes without --redirects and --tee.
  - >-
    torchrun --nnodes "$INSPAN_NODES_NUM" --node_rank "$INSPAN_NODE_RANK"
    --master_addr "$MASTER_ADDR" --master_port "$MASTER_PORT" --redirects 1 --tee 1 train.py
checkpoint: {path: ckpt, every: 2s}
outputs: [model.pt]
retry: {on_events: [error, interruption, timeout]}
preemptible: true
max_duration: 30m
