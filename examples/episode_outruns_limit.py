"""The limit assumes 60 frames a second, and the game runs at 120.

Without envguard, Tensorforce stops when the episode ends: "Condition x <= y did not hold [18243] [17999]".
"""

import envguard

SECONDS = 300
MAX_EPISODE_TIMESTEPS = SECONDS * 60


def game(frames_a_second=120):
    for frame in range(1, SECONDS * frames_a_second + 1):
        yield frame == SECONDS * frames_a_second


counter = envguard.StepCounter(MAX_EPISODE_TIMESTEPS)
for game_over in game():
    counter.step(done=game_over)  # beside agent.act(...) and agent.observe(...)
