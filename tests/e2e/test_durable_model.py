"""Random lives of durable sessions, against plain dictionaries."""

import json
import random
from dataclasses import dataclass, field

import pytest
from daemon import Daemon
from harness import BUILD, SANITIZED, succeeded
from test_places import tenants

STEPS = 90
READ = """
import json, os
state = {name: open(name).read() for name in os.listdir() if name.startswith("f")}
print(json.dumps(state | {name: each for name, each in globals().items() if name[0] == "v"}))
"""


@dataclass
class Model:
    tenant: str
    id: str
    # What it may wake with after a crash, from its last known checkpoint on. The last is what it holds now.
    states: list[dict] = field(default_factory=lambda: [{}])
    may_have_crashed: bool = False


class World:
    def __init__(self, daemon, docker, seed):
        self.daemon, self.docker, self.random, self.models = daemon, docker, random.Random(seed), []

    def client(self, model):
        return self.daemon.client(model.tenant)

    def check(self, model):
        found = json.loads(succeeded(self.client(model).run(READ, session=model.id)))
        assert found in (model.states if model.may_have_crashed else model.states[-1:])
        if model.may_have_crashed:
            model.states, model.may_have_crashed = [found], False
        assert (
            self.daemon.client("b" if model.tenant == "a" else "a").call("GET", f"/v1/sessions/{model.id}").status
            == 404
        )

    def open(self, _):
        tenant = self.random.choice("ab")
        self.models.append(Model(tenant, self.daemon.client(tenant).open(durable=True, stateful=True)))

    def write(self, model):
        name, text = f"f{self.random.randrange(4)}", f"{model.id}-{self.random.random()}"
        assert self.client(model).call("PUT", f"/v1/sessions/{model.id}/files/{name}", text.encode()).status == 204
        model.states.append(model.states[-1] | {name: text})

    def run(self, model):
        number, text = self.random.randrange(4), f"{model.id}-{self.random.random()}"
        succeeded(
            self.client(model).run(f"v{number} = '{text}'; open('f{number}', 'w').write(v{number})", session=model.id)
        )
        model.states.append(model.states[-1] | {f"v{number}": text, f"f{number}": text})

    def save(self, model):
        self.client(model).act(model.id, self.random.choice(["checkpoint", "pause", "park"]))
        del model.states[:-1]

    def fork(self, model):
        self.models += [
            Model(model.tenant, each, model.states[-1:]) for each in self.client(model).act(model.id, "fork")["ids"]
        ]

    def close(self, model):
        self.client(model).end(model.id)
        self.models.remove(model)

    def rotate(self, _):
        assert self.daemon.client().call("POST", "/v1/rotate").status == 200

    def lose_sandbox(self, model):
        if sandbox := self.client(model).info(model.id)["sandbox"]:
            self.docker.cli("rm", "-f", sandbox, check=False)
            self.client(model).try_run("", session=model.id)
            # It may have been parked meanwhile, and its sandbox given to another.
            for each in self.models:
                each.may_have_crashed = True

    def live_until_a_restart(self, steps):
        actions = {self.open: 2, self.write: 4, self.run: 4, self.check: 4, self.save: 4, self.fork: 1, self.close: 2}
        actions |= {self.rotate: 0.5, self.lose_sandbox: 1}
        for _ in range(steps):
            model = self.random.choice(self.models) if self.models else None
            action = self.random.choices(list(actions), list(actions.values()))[0] if model else self.open
            if model and model.may_have_crashed:
                self.check(model)
            action(model)


@pytest.mark.parametrize(
    ("seed", "program"), [(1, SANITIZED), pytest.param(2, BUILD / "sandpool-threads", marks=pytest.mark.long)]
)
def test_nothing_that_a_checkpoint_held_is_lost_and_nothing_crosses(docker, tmp_path_factory, seed, program):
    daemon = Daemon(docker.socket, tmp_path_factory.mktemp("d"), program)
    settings = {"pool": {"min": 1, "max": 4}, "python": {"preload": []}, "session": {"checkpoint_every": 1}}
    daemon.configure({"reserve": 1}, sections=tenants("a", "b"), **settings)
    world = World(daemon, docker, seed)
    for is_killed in (True, False, True):
        with daemon.running():
            world.live_until_a_restart(STEPS // 3)
            if is_killed:
                daemon.process.kill()
        for each in world.models:
            each.may_have_crashed |= is_killed
            if not each.may_have_crashed:
                del each.states[:-1]
    with daemon.running():
        for each in world.models:
            world.check(each)
    assert len(world.models) > 1
