"""The size rules, one file for each library."""

from . import cleanrl, sb3, skrl, tensorforce, verl

TRAINERS = {
    "tensorforce": tensorforce.TRAINER,
    "verl": verl.TRAINER,
    "vagen": verl.TRAINER,
    "skrl.PPO": skrl.PPO,
    "sb3.PPO": sb3.PPO,
    "sb3.A2C": sb3.A2C,
    "sb3.MaskablePPO": sb3.CONTRIB_PPO,
    "sb3.RecurrentPPO": sb3.CONTRIB_PPO,
    "sb3.DQN": sb3.OFF_POLICY,
    "sb3.SAC": sb3.OFF_POLICY,
    "sb3.TD3": sb3.OFF_POLICY,
    "sb3.HER": sb3.HER,
    "cleanrl.PPO": cleanrl.PPO,
}
