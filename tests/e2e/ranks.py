"""What the tests of stops, failures and hangs under torchrun share."""

import sys
from pathlib import Path

import pytest


def tool(build: Path, name: str) -> Path:
    """py-spy or uv, which scripts/tools.sh fetches."""
    path = build / "tools/py-spy/bin" / name
    return path if path.exists() else pytest.skip(f"needs {name}")


def torchrun(script: str, ranks: int) -> str:
    """The command that starts this many ranks in each job of a run."""
    pytest.importorskip("torch")
    place = (
        "--nnodes $INSPAN_NODES_NUM --node_rank $INSPAN_NODE_RANK --master_addr $MASTER_ADDR --master_port $MASTER_PORT"
    )
    # Debian 12's torchrun crashes without --redirects and --tee.
    return f"{sys.executable} -m torch.distributed.run {place} --redirects 1 --tee 1 --nproc_per_node {ranks} {script}"
