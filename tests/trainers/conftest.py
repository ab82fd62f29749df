import socket

import pytest
import torch

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def loopback_only():
    """Every test that starts Ray asks for this, since ray.init() contacts cloud metadata addresses."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail("start Ray only under scripts/loopback-only, as make test-trainers does")
