"""Trains a small network with DDP, and goes on from its checkpoint if there is one. It knows nothing of inspan."""

import hashlib
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

STEPS = int(os.environ.get("STEPS", "300"))
SECONDS_PER_STEP = float(os.environ.get("SECONDS_PER_STEP", "0.03"))  # The pause stands for real work.
SAVE_EVERY = 20
CHECKPOINT = Path("ckpt/latest.pt")
UNFINISHED = 75


def save(step: int, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    """The rename replaces the old checkpoint in one step, so there is a whole one at every moment."""
    CHECKPOINT.parent.mkdir(exist_ok=True)
    draft = CHECKPOINT.with_suffix(".tmp")
    torch.save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, draft)
    draft.replace(CHECKPOINT)


def load(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> int:
    """Returns the number of steps that are already done."""
    if not CHECKPOINT.exists():
        return 0
    state = torch.load(CHECKPOINT)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    return int(state["step"])


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    """A batch depends only on its step and rank, so a resumed run sees the same data as an unbroken one."""
    x = torch.randn(64, 16, generator=torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank()))
    time.sleep(SECONDS_PER_STEP)
    return x, x.sin().sum(dim=1, keepdim=True)


def main() -> None:
    asked_to_stop = torch.zeros(1)
    signal.signal(signal.SIGINT, lambda *_: asked_to_stop.fill_(1))
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    done = load(model, optimizer)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    print(f"starting at step {done}")

    for step in range(done + 1, STEPS + 1):
        x, y = batch(step)
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(parallel(x), y)
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        # The ranks get the signal moments apart, so they agree on the step at which to stop.
        dist.all_reduce(stops := asked_to_stop.clone())  # type: ignore[no-untyped-call]
        if dist.get_rank() == 0 and (stops or step % SAVE_EVERY == 0):
            save(step, model, optimizer)
            print(f"saved step {step}, with loss {loss.item():.4f}")
        if stops:
            sys.exit(UNFINISHED)

    if dist.get_rank() == 0:
        torch.save(model.state_dict(), "model.pt")
    weights = [each.tolist() for each in model.parameters()]
    print(f"finished with weights {hashlib.sha256(repr(weights).encode()).hexdigest()[:16]}")


if __name__ == "__main__":
    main()
