from jupyter_client.manager import start_new_kernel

CELL = """
import envguard, gymnasium

class Noisy(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward / self.scale

print(envguard.check_vectorizable(lambda: gymnasium.make("CartPole-v1")).violations)
try:
    envguard.check_vectorizable(lambda: Noisy(gymnasium.make("CartPole-v1")))
except envguard.GuardError as error:
    print(error.code, error.violation.step)
"""


def test_check_vectorizable_in_a_real_kernel():
    manager, client = start_new_kernel()
    printed = []
    try:
        client.execute_interactive(
            CELL, timeout=120, output_hook=lambda reply: printed.append(reply["content"].get("text", ""))
        )
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert "".join(printed).split() == ["()", "worker.exception", "1"]
