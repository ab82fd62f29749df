"""Seeded sequences of calls, mostly legal, and what a guard finds in them.

`python tests/scenarios.py N` prints the findings of N scenarios as JSON lines. To compare two versions of envguard, run
it with each on PYTHONPATH, and diff the output. A scenario draws its faults from the table in `planting`.
"""

import argparse
import copy
import json
import random
import warnings
from typing import Any, NamedTuple

import numpy as np
from envs import HAS_VECTOR_GUARD
from planting import AGENTS, FAULTS, ONE, RESETS, STEPS, VECTORS, build, close, no_fines
from puppets import PUPPETS, TARGET, UNITS, is_true

import envguard

INTERFACES = [name for name in PUPPETS if HAS_VECTOR_GUARD or name in ONE | AGENTS]
CALLS = 60

OPTIONS = [
    {},
    {},
    {"warn": "all"},
    {"warn": "all"},
    {"strict": True},
    {"ignore": ["obs.bounds", "action.dtype", "flag.int"]},
    {"ignore": ["obs", "reward"], "warn": ["order"]},
    {"ignore": ["action", "order"]},
    {"select": ["obs", "mask", "action.masked"], "strict": True},
    {"select": ["agents", "reward.nan", "episode", "vector"]},
    {"max_episode_steps": 4},
    {"max_episode_steps": 6, "warn": ["episode"]},
    {"rules": [no_fines]},
]


class Finding(NamedTuple):
    """An exception or a warning that is not envguard's has its class for a code, and "other" for a level."""

    call: int
    code: str
    level: str
    episode: Any = None
    step: Any = None
    agent: Any = None
    env_index: Any = None
    path: Any = None
    line: str = ""


def fits(fault, setting):
    """Whether the fault's values mean the same in the spaces of the setting."""
    needs_sees = "observation" in fault.plan
    needs_takes = bool(fault.plan.keys() & {"action", "mask", "mutates"})
    return (fault.sees is setting.sees or not needs_sees) and (fault.takes is setting.takes or not needs_takes)


class Scenario:
    """One row of the table sets the spaces, the masks and the options. Any row that fits them may then be planted."""

    def __init__(self, seed, left_out):
        self.seed, self.index, self.findings = seed, 0, []
        self.interface = INTERFACES[seed % len(INTERFACES)]
        like = {self.interface} | (VECTORS if self.interface == "disabled" else set())
        rows = [fault for fault in FAULTS if like & set(fault.on) and not fault.matches(left_out, self.interface)]
        chance = random.Random(seed)
        self.setting = chance.choice(rows)
        self.faults = [fault for fault in rows if fits(fault, self.setting)]
        options = {name: value for name, value in chance.choice(OPTIONS).items() if name not in self.setting.options}
        self.limit, self.options = chance.randint(3, 8), options
        self.absent = ["c"] if chance.random() < 0.4 else []
        self.needs_reset, self.broken = True, False

    def note(self, violation):
        place = (getattr(violation, name) for name in ("episode", "step", "agent", "env_index", "path"))
        line = violation.message.splitlines()[0]
        self.findings.append(Finding(self.index, violation.code, violation.level, *place, line))

    def attempt(self, call):
        """Answers whether the call went through."""
        others, done = [], False
        with warnings.catch_warnings(record=True) as given:
            warnings.simplefilter("always")
            try:
                call()
                done = True
            except envguard.GuardError:
                pass
            except Exception as error:
                others.append(error)
        others += [each.message for each in given if each.category is not envguard.GuardWarning]
        self.findings += [Finding(self.index, type(each).__name__, "other", line=str(each)) for each in others]
        return done

    def run(self):
        if not self.attempt(self.wrap):
            return self.findings
        for self.index in range(1, CALLS + 1):
            # Each call has its own generator, so that two versions that differ once can agree again afterwards.
            self.chance = random.Random(f"{self.seed} {self.index}")
            self.puppet.plan = {}
            if not self.attempt(self.call):
                # A refused call leaves its plan unused, and then the episode can go on. A bad result ends it.
                code = self.findings[-1].code
                goes_on = code == "TimeoutError" or (self.puppet.plan and not code.startswith("episode."))
                self.broken |= not goes_on
        return self.findings

    def wrap(self):
        make = PUPPETS[self.interface]
        self.caller = build(self.setting, make, self.limit, on_violation=self.note, **self.options)
        self.puppet, self.damaged = self.caller.puppet, False
        self.puppet.absent = self.absent

    def call(self):
        draw, env = self.chance.random(), self.caller.env
        if self.broken or draw < (0.93 if self.needs_reset else 0.04):
            self.reset()
        elif draw < 0.05 and self.is_late():
            env.close()
        elif 0.05 <= draw < 0.06:
            self.caller.render()
        elif 0.06 <= draw < 0.075:
            self.caller.send(error=TimeoutError)
        elif draw < 0.13 and self.interface == "aec":
            env.observe(self.chance.choice(UNITS))
        elif draw < 0.9 and self.interface == "disabled" and self.puppet.ended:
            self.caller.reset_ended()
        else:
            self.step()

    def is_late(self):
        """A guard may refuse every call after close(), so that comes only near the end."""
        return self.index > CALLS - 8

    def pick(self, moments):
        """No fault, on most calls."""
        draw = self.chance.random()
        rows = [self.setting] if draw < 0.06 else self.faults if draw < 0.16 else []
        rows = [fault for fault in rows if set(fault.at) & set(moments) and not fault.call]
        rows = [fault for fault in rows if fault.before is not close or self.is_late()]
        if not rows:
            return {}
        fault = self.chance.choice(rows)
        self.damaged |= (fault.code or "").startswith(("space.", "agents.roster"))
        if fault.before:
            fault.before(self.caller)
        return fault.plan

    def reset(self):
        if self.damaged:
            self.repair()
        plan, self.needs_reset, self.broken = self.pick(RESETS), False, False
        self.caller.reset(**plan)

    def repair(self):
        self.damaged = False
        if self.interface in AGENTS:
            self.puppet.possible_agents = list(UNITS)
        self.puppet.set_space("action_space", copy.deepcopy(self.setting.takes.space))
        self.puppet.set_space("observation_space", copy.deepcopy(self.setting.sees.space))

    def step(self):
        chance, puppet = self.chance, self.puppet
        plan = {"ends": [unit for unit in UNITS if chance.random() < 0.07]}
        if chance.random() < 0.03:
            plan |= {"truncated": True, "everyone": True}
        if chance.random() < 0.15:
            plan["born"] = ["c"]
        if chance.random() < 0.3:
            plan["reward"] = chance.choice([0, 0.0, 0.1, np.float32(2.5), np.int64(-3)])
        if type(puppet.mask) is np.ndarray and chance.random() < 0.3:
            plan["mask"] = np.int8([chance.random() < 0.8 for _ in puppet.mask])
        if self.interface == "next_step" and TARGET in puppet.ended:
            plan.pop("reward", None)
        if self.interface == "aec" and chance.random() < 0.9:
            self.caller.env.last(chance.random() < 0.9)
        plan |= self.pick(STEPS)
        self.caller.send(**plan)
        if self.interface in AGENTS:
            self.needs_reset = not puppet.agents
        elif self.interface in ONE:
            self.needs_reset = any(map(is_true, puppet.values(TARGET, plan)[2:4]))


def findings_of(seed, left_out=()):
    """No row is used that matches one of the patterns of "code/name/interface" in `left_out`."""
    return Scenario(seed, left_out).run()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    for seed in range(parser.parse_args().count):
        for finding in findings_of(seed):
            print(json.dumps({"seed": seed, "interface": INTERFACES[seed % len(INTERFACES)], **finding._asdict()}))


if __name__ == "__main__":
    main()
