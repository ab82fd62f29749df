"""One environment for each interface. Each is healthy, but for what the plan of its next call says.

There are three units (agents or sub-environments), or just the target where the interface has one. A plan has:

    observation, reward, terminated, truncated, info, mask    what the target is given
    action     what the target sends
    whole      if true, a whole batch has those values, as it must where they have another shape or dtype
    everyone   if true, every unit has those values, in any interface
    ends       the units that terminate
    born       the units that join
    error      an exception to raise
    mutates    if true, the target's action is changed in place
    during     a function of the environment, called at the end of the call
    result     a function that changes the result
    sent       a function that changes what the caller sends
"""

import copy
from functools import partial
from typing import Any, NamedTuple

import gym
import gymnasium
import numpy as np
import pettingzoo
from gymnasium.vector.utils import batch_space

import envguard

UNITS = ("a", "b", "c")
TARGET, TARGET_INDEX = "b", 1
MASK = "action_mask"


class Kind(NamedTuple):
    """A space, and a value that is in it."""

    space: Any
    value: Any


def fresh(value):
    if type(value) is dict:
        return {key: fresh(part) for key, part in value.items()}
    if type(value) in (tuple, list):
        return type(value)(map(fresh, value))
    return value.copy() if type(value) is np.ndarray else value


def objects(values):
    array = np.empty(len(values), object)
    for index, value in enumerate(values):
        array[index] = value
    return array


class Puppet:
    metadata = {"name": "puppet"}
    render_mode = None
    mask = None  # what every unit is given where the plan has no other
    shares = False  # whether the target's observations are all written into one buffer
    buffer = None
    frame = None

    def __init__(self, sees, takes):
        self.sees, self.takes, self.plan = sees, takes, {}
        self.set_space("observation_space", copy.deepcopy(sees.space))
        self.set_space("action_space", copy.deepcopy(takes.space))

    def set_space(self, name, space):
        setattr(self, name, space)

    def rebuild_spaces(self):
        rebuilt = property(
            lambda env: copy.copy(vars(env)["observation_space"]),
            lambda env, space: vars(env).update(observation_space=space),
        )
        self.__class__ = type("Rebuilding", (type(self),), {"observation_space": rebuilt})

    def begin(self, action=None):
        plan, self.plan = self.plan, {}
        if "error" in plan:
            raise plan["error"]("the simulator did not answer")
        if plan.get("mutates"):
            action *= 0.5
        return plan

    def finish(self, plan, result):
        if "during" in plan:
            plan["during"](self)
        return plan["result"](result) if "result" in plan else result

    def is_hit(self, unit, plan):
        return unit == TARGET or plan.get("everyone") or (plan.get("whole") and isinstance(self, Batch))

    def values(self, unit, plan):
        """The five values of one unit's step."""
        own = plan if self.is_hit(unit, plan) else {}
        observation, info = fresh(own.get("observation", self.sees.value)), fresh(own.get("info", {}))
        if (mask := own.get("mask", self.mask)) is not None:
            holder = observation if type(observation) is dict and MASK in observation else info
            if type(holder) is dict:
                holder[MASK] = fresh(mask)
        terminated = own.get("terminated", unit in plan.get("ends", ()))
        return observation, own.get("reward", 1.0), terminated, own.get("truncated", False), info

    def hand_out(self, observation, unit=TARGET):
        if not (self.shares and unit == TARGET and type(observation) is np.ndarray):
            return observation
        if self.buffer is None or (self.buffer.shape, self.buffer.dtype) != (observation.shape, observation.dtype):
            self.buffer = observation
        self.buffer[...] = observation
        return self.buffer

    def action_for(self, unit, plan):
        own = plan if self.is_hit(unit, plan) else {}
        return fresh(own.get("action", self.takes.value))

    def actions(self, plan):
        """What the caller sends."""
        return self.action_for(TARGET, plan)

    def render(self, mode=None):
        return self.frame

    def close(self):
        pass


def is_true(flag):
    return isinstance(flag, int | np.bool_) and flag == 1


class OneAgent(Puppet):
    def reset(self, *, seed=None, options=None):
        plan = self.begin()
        observation, *_, info = self.values(TARGET, plan)
        return self.finish(plan, (self.hand_out(observation), info))

    def step(self, action):
        plan = self.begin(action)
        observation, *rest = self.values(TARGET, plan)
        return self.finish(plan, (self.hand_out(observation), *rest))


class Single(OneAgent, gymnasium.Env):
    pass


class OldFive(OneAgent, gym.Env):
    pass


class OldFour(Puppet, gym.Env):
    def reset(self):
        plan = self.begin()
        return self.finish(plan, self.hand_out(self.values(TARGET, plan)[0]))

    def step(self, action):
        plan = self.begin(action)
        observation, reward, done, _, info = self.values(TARGET, plan)
        return self.finish(plan, (self.hand_out(observation), reward, done, info))


class Batch(Puppet):
    num_envs = len(UNITS)
    mode = "SameStep"
    ended = ()

    def array(self, values):
        return np.array(values)

    def stack(self, values):
        """A batch of the values. What cannot be batched stands for the whole batch."""
        target = values[TARGET_INDEX]
        if type(target) is dict:
            return {key: self.stack([value[key] for value in values]) for key in target}
        if type(target) is tuple:
            return tuple(map(self.stack, zip(*values, strict=True)))
        if type(target) is list:
            return list(values)
        return self.array(values) if isinstance(target, np.ndarray | np.generic | int | float) else target

    def actions(self, plan):
        return self.stack([self.action_for(unit, plan) for unit in UNITS])

    def stack_infos(self, infos):
        """As Gymnasium does it: whatever is not an array goes into an array of objects."""
        if type(infos[TARGET_INDEX]) is not dict:
            return infos[TARGET_INDEX]
        stacked = {}
        for key in dict.fromkeys(key for info in infos for key in info):
            entries = [info.get(key) for info in infos]
            arrays = key != "final_obs" and all(type(entry) is np.ndarray for entry in entries)
            stacked[key] = np.array(entries) if arrays else objects(entries)
            stacked[f"_{key}"] = np.array([key in info for info in infos])
        return stacked

    def reset(self, *, seed=None, options=None):
        plan, self.ended = self.begin(), ()
        observations, *_, infos = zip(*(self.values(unit, plan) for unit in UNITS), strict=True)
        return self.finish(plan, self.reset_result(self.hand_out(self.stack(observations)), infos))

    def step(self, actions):
        plan, rows = self.begin(actions), []
        for unit in UNITS:
            resets = unit in self.ended and self.mode == "NextStep"
            usual = {"reward": 0.0, "terminated": False} if resets else {}
            own = plan if self.is_hit(unit, plan) else {"ends": plan.get("ends", ())}
            rows.append([*self.values(unit, {**usual, **own, "everyone": True})])
        self.ended = [unit for unit, row in zip(UNITS, rows, strict=True) if is_true(row[2]) or is_true(row[3])]
        for unit, row in zip(UNITS, rows, strict=True):
            if self.final_key and unit in self.ended and type(row[4]) is dict:
                row[4][self.final_key] = row[0]
            if self.final_key and self.ended and (unit in self.ended or plan.get("whole")):
                row[0] = self.values(unit, {})[0]
        observations, *middle, infos = zip(*rows, strict=True)
        observations = self.hand_out(self.stack(observations))
        return self.finish(plan, self.step_result(observations, *map(self.stack, middle), infos))

    def reset_result(self, observations, infos):
        return observations, self.stack_infos(infos)

    def step_result(self, observations, rewards, terminations, truncations, infos):
        return observations, rewards, terminations, truncations, self.stack_infos(infos)


class Vector(Batch, gymnasium.vector.VectorEnv):
    def __init__(self, sees, takes, mode):
        self.mode, self.metadata = mode, {"autoreset_mode": gymnasium.vector.AutoresetMode(mode)}
        self.final_key = "final_obs" if mode == "SameStep" else None
        super().__init__(sees, takes)

    def set_space(self, name, space):
        setattr(self, f"single_{name}", space)
        setattr(self, name, batch_space(space, self.num_envs) if isinstance(space, gymnasium.Space) else space)

    def render(self):
        return (self.frame,) * self.num_envs


class ManyAgents(Puppet):
    absent = ()  # the agents that are not there at the start

    def __init__(self, sees, takes):
        self.possible_agents, self.agents = list(UNITS), []
        self.spaces = {
            "observation_space": dict.fromkeys(UNITS, copy.deepcopy(sees.space)),
            "action_space": dict.fromkeys(UNITS, copy.deepcopy(takes.space)),
        }
        self.sees, self.takes, self.plan, self.seen, self.rebuilds = sees, takes, {}, set(), False

    def set_space(self, name, space):
        self.spaces[name][TARGET] = space

    def rebuild_spaces(self):
        self.rebuilds = True

    def space(self, name, agent):
        space = self.spaces[name].get(agent, self.spaces[name]["a"])
        return copy.copy(space) if self.rebuilds and (name, agent) == ("observation_space", TARGET) else space

    def start(self):
        self.agents = [agent for agent in UNITS if agent not in self.absent]
        self.seen = set(self.agents)

    def admit(self, plan):
        born = [agent for agent in plan.get("born", ()) if agent not in self.seen]
        self.seen.update(born)
        self.agents = [*self.agents, *born]
        return born


class PettingZoo(ManyAgents):
    def observation_space(self, agent):
        return self.space("observation_space", agent)

    def action_space(self, agent):
        return self.space("action_space", agent)


class AtOnce(ManyAgents):
    def actions(self, plan):
        return {agent: self.action_for(agent, plan) for agent in self.agents or UNITS}

    def publish(self, plan):
        """Keep four of the dicts where `during` can change them, and give back the observations."""
        rows = {agent: self.values(agent, plan) for agent in self.agents}
        self.rewards, self.terminations, self.truncations, self.infos = (
            {agent: row[part] for agent, row in rows.items()} for part in range(1, 5)
        )
        return {agent: self.hand_out(row[0], agent) for agent, row in rows.items()}

    def reset(self, seed=None, options=None):
        plan = self.begin()
        self.start()
        return self.finish(plan, (self.publish(plan), self.infos))

    def step(self, actions):
        plan = self.begin(actions.get(TARGET) if isinstance(actions, dict) else None)
        self.admit(plan)
        observations = self.publish(plan)
        self.agents = [each for each in self.agents if not is_true(self.terminations[each])]
        self.agents = [each for each in self.agents if not is_true(self.truncations[each])]
        self.mark_end()
        return self.finish(plan, (observations, self.rewards, self.terminations, self.truncations, self.infos))

    def mark_end(self):
        pass


class Parallel(AtOnce, PettingZoo, pettingzoo.ParallelEnv):
    pass


class AEC(PettingZoo, pettingzoo.AECEnv):
    """The target moves first, and each turn pays every agent. A planned observation lasts until its next turn."""

    DICTS = ("rewards", "terminations", "truncations", "infos", "_cumulative_rewards")

    def is_done(self, agent):
        return is_true(self.terminations.get(agent)) or is_true(self.truncations.get(agent))

    def actions(self, plan):
        if self.agents and self.is_done(self.agent_selection) and "action" not in plan:
            return None
        return self.action_for(TARGET, plan)

    def observe(self, agent):
        return self.hand_out(self.values(agent, self.shown)[0], agent)

    def reset(self, seed=None, options=None):
        plan = self.shown = self.begin()
        self.start()
        self.mover = self.agent_selection = TARGET
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: self.values(agent, plan)[4] for agent in self.agents}
        self.finish(plan, None)

    def step(self, action):
        plan, agent = self.begin(action), self.agent_selection
        if self.is_done(agent):
            self.remove(agent)
            self.rewards = dict.fromkeys(self.agents, 0.0)
        else:
            self.move(agent, plan)
        seat = UNITS.index(self.mover) + 1 if self.mover in UNITS else 0
        waiting = [each for each in UNITS[seat:] + UNITS[:seat] if each in self.agents]
        self.agent_selection = next(filter(self.is_done, waiting), waiting[0] if waiting else agent)
        self.finish(plan, None)

    def move(self, mover, plan):
        self.mover, self._cumulative_rewards[mover] = mover, 0.0
        if plan or mover == TARGET:
            self.shown = plan
        for agent in self.admit(plan):
            self._cumulative_rewards[agent] = 0.0
        for agent in self.agents:
            _, reward, self.terminations[agent], self.truncations[agent], _ = self.values(agent, plan)
            self.rewards[agent], self.infos[agent] = reward, self.values(agent, self.shown)[4]
            if isinstance(reward, int | float | np.number):
                self._cumulative_rewards[agent] += float(reward)

    def remove(self, agent):
        self.agents.remove(agent)
        for name in self.DICTS:
            getattr(self, name).pop(agent, None)


PUPPETS = {
    "single": Single,
    "old_five": OldFive,
    "old_four": OldFour,
    "next_step": partial(Vector, mode="NextStep"),
    "same_step": partial(Vector, mode="SameStep"),
    "disabled": partial(Vector, mode="Disabled"),
    "parallel": Parallel,
    "aec": AEC,
}


class Caller:
    """Calls a guarded puppet as a trainer would. Plans go past the guard, which then stays on its fast path."""

    def __init__(self, puppet, env, **options):
        self.puppet, self.env, self.steps = puppet, envguard.wrap(env, **options), 0

    def reset(self, **plan):
        self.puppet.plan, self.steps = plan, 0
        self.env.reset()
        if isinstance(self.puppet, AEC):
            self.env.last()

    def send(self, **plan):
        """One call of step()."""
        self.puppet.plan = plan
        actions = self.puppet.actions(plan)
        self.env.step(plan["sent"](actions) if "sent" in plan else actions)

    def step(self, **plan):
        """One step of the target, and whatever must follow before its next one."""
        puppet = self.puppet
        self.send(**plan)
        self.steps += 1
        for _ in range(2 * len(UNITS)) if isinstance(puppet, AEC) and TARGET in (puppet.agents or ()) else ():
            self.env.last()
            if puppet.agent_selection == TARGET:
                break
            self.send()
        if isinstance(puppet, Vector) and puppet.mode == "Disabled" and puppet.ended:
            self.reset_ended()

    def reset_ended(self):
        self.env.reset(options={"reset_mask": np.isin(UNITS, self.puppet.ended)})

    def end(self):
        """End the episode of every unit."""
        self.step(ends=UNITS)
        for _ in list(self.puppet.agents) if isinstance(self.puppet, AEC) else ():
            self.send()

    def render(self):
        self.env.render(*(["rgb_array"] if isinstance(self.puppet, OldFour) else []))
