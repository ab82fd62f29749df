"""A wrapper appends a column to the observation, and leaves the space as it was.

Without envguard, the trainer's buffer or first layer complains of a shape, far from the cause.
"""

import gymnasium
import numpy as np

import envguard


class ClockWrapper(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return np.append(observation, np.float32(0))


def main():
    env = envguard.wrap(ClockWrapper(gymnasium.make("CartPole-v1")))
    env.reset(seed=0)


if __name__ == "__main__":
    main()
