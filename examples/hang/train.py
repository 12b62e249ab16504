"""Three ranks take steps together, until rank 1 waits for data that never comes."""

import time

import torch
import torch.distributed as dist


def load_batch(step: int) -> torch.Tensor:
    if step == 3 and dist.get_rank() == 1:
        time.sleep(3600)
    return torch.ones(1)


def main() -> None:
    dist.init_process_group("gloo")
    for step in range(10):
        dist.all_reduce(load_batch(step))  # type: ignore[no-untyped-call]
        print(f"step {step}")


if __name__ == "__main__":
    main()
