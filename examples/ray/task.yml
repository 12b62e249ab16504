# A Ray cluster of a head and two GPU workers: inspan apply -f examples/ray/task.yml
# While attached, its dashboard is at http://127.0.0.1:8265, and so is `ray job submit --address`.
# Ray lets in anyone who can reach its ports on the nodes, so use it only on a network that you trust.
type: task
name: ray
python: "3.12"
startup_order: master-first
groups:
  - name: head
    commands:
      - uv pip install "ray[default]"
      - ray start --head --port "$MASTER_PORT" --node-ip-address "$MASTER_ADDR" --num-cpus 0 --block
    ports: [8265]
    resources:
      cpu: 2..
      memory: 8GB..
      shm_size: 2GB
  - name: workers
    nodes: 2
    commands:
      - uv pip install "ray[default]"
      - head="${{ groups[0].nodes[0].IP_ADDRESS }}:$MASTER_PORT"
      # Workers use the path of the head's temporary folder, so host jobs on one machine would race for the names of
      # their sockets there. Each worker therefore joins only after the jobs of lower rank have.
      - until [ "$(ray status --address "$head" 2>/dev/null | grep -c ' node_')" -ge "$INSPAN_NODE_RANK" ]; do sleep 2; done
      - ray start --address "$head" --block
    resources:
      gpu: 1..
      shm_size: 8GB
max_duration: 8h
