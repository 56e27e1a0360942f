"""docker-compose.yml as Compose reads it. No container runs; its SQL and commands run on the embedded servers."""

import json
import os
import re
import secrets
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import asyncpg
import pytest
from lab import until

from retinue.embedded import ports, programs

ROOT = Path(__file__).parents[2]
COMPOSE = programs.Package("Docker Compose", "docker-compose-5", "docker-compose 5.*", "")
PASSWORDS = {
    name: secrets.token_hex(8)
    for name in ("POSTGRES_PASSWORD", "TEMPORAL_DB_PASSWORD", "RETINUE_DB_PASSWORD", "WORKER_DB_PASSWORD")
}
JOBS = {"temporal-schema", "temporal-namespace", "migrate"}
SERVERS = {"postgres", "temporal", "temporal-web", "worker", "console"}


def compose_config(variables):
    program = next(path for path in programs.installed(COMPOSE, print).rglob("docker-compose") if path.is_file())
    command = [program, "--file", ROOT / "docker-compose.yml", "--env-file", os.devnull, "config", "--format=json"]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def config():
    done = compose_config(PASSWORDS | {"RETINUE_MODEL": "a:model"})
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("missing", PASSWORDS)
def test_password_has_no_default(missing):
    done = compose_config({name: value for name, value in PASSWORDS.items() if name != missing})
    assert done.returncode != 0
    assert missing in done.stderr


def test_servers_have_health_checks_and_start_in_order(config):
    services = config["services"]
    assert set(services) == JOBS | SERVERS
    assert {name for name, service in services.items() if service.get("healthcheck", {}).get("test")} == SERVERS
    for service in services.values():
        for name, wait in service.get("depends_on", {}).items():
            assert wait["condition"] == ("service_completed_successfully" if name in JOBS else "service_healthy")
    for name in ("worker", "console"):
        assert set(services[name]["depends_on"]) == {"migrate", "temporal-namespace"}


def test_ports_are_on_loopback_and_data_in_named_volumes(config):
    services = config["services"].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    assert {mount["source"] for service in services for mount in service.get("volumes", [])} == set(config["volumes"])
    assert config["services"]["postgres"]["volumes"][0]["target"] == "/var/lib/postgresql"


def test_nothing_runs_as_root(config):
    assert {service["user"] for service in config["services"].values()} == {"postgres", "temporal", "retinue"}
    assert re.findall(r"(?m)^USER (.*)", (ROOT / "Dockerfile").read_text()) == ["retinue"]


def test_worker_scales_and_gets_only_its_own_password(config):
    worker = config["services"]["worker"]
    assert not {"ports", "container_name"} & set(worker)
    assert [name for name, value in PASSWORDS.items() if value in json.dumps(worker)] == ["WORKER_DB_PASSWORD"]
    assert (worker["environment"]["RETINUE_MODEL"], worker["environment"]["RETINUE_KEY"]) == ("a:model", None)


@pytest.mark.slow
def test_its_commands_work_as_plain_processes_each_in_its_own_role(config, stack_at, tmp_path, new_lab):
    stack = stack_at(tmp_path)
    lab = new_lab(stack)
    embedded = urlsplit(stack.postgres())

    def psql(user, script):
        url = f"postgresql://{user}:{embedded.password}@127.0.0.1:{embedded.port}/postgres"
        command = [stack.program("psql"), "--set=ON_ERROR_STOP=1", url]
        subprocess.run(command, input=script, text=True, env=config["services"]["postgres"]["environment"], check=True)

    # Frees the names that the script takes.
    psql("retinue", f"CREATE ROLE postgres SUPERUSER LOGIN PASSWORD '{embedded.password}';")
    psql("postgres", "DROP DATABASE retinue; ALTER ROLE retinue RENAME TO embedded;")
    psql("postgres", config["configs"]["databases"]["content"])

    # The containers' own commands, settings and health checks. Only addresses differ.
    services = config["services"]
    with ports.reserve() as worker_port, ports.reserve() as console_port:
        local = {
            "@postgres/": f"@127.0.0.1:{embedded.port}/", "temporal:7233": stack.temporal().address,
            "0.0.0.0": "127.0.0.1", "8000": str(worker_port), "8321": str(console_port),
        }  # fmt: skip

        def moved(text):
            return re.sub(r"@postgres/|temporal:7233|0\.0\.0\.0|\b(8000|8321)\b", lambda found: local[found[0]], text)

        def start(name, command):
            env = {key: moved(value) for key, value in services[name]["environment"].items() if value}
            env["PATH"] = f"{Path(sys.executable).parent}:{os.defpath}"
            return subprocess.Popen([*map(moved, command)], cwd=lab.project, env=env, stdout=subprocess.PIPE)

        assert start("migrate", services["migrate"]["command"]).wait() == 0
        running = {name: start(name, services[name]["command"]) for name in ("worker", "console")}
        try:
            for name, process in running.items():
                probe = services[name]["healthcheck"]["test"][1:]
                until(lambda: process.poll() is not None or start(name, probe).wait() == 0)  # noqa: B023
            run = start("worker", ["retinue", "run", "one", "-i", "agent=same", "-i", "input=hello"])
            assert run.communicate()[0] == b"hello\n"
            token = start("migrate", ["retinue", "token", "create", "ops"]).communicate()[0].decode().strip()
            asked = Request(f"http://127.0.0.1:{console_port}/api/runs", headers={"Authorization": f"Bearer {token}"})
            assert b"succeeded" in urlopen(asked).read()
        finally:
            for process in running.values():
                process.terminate()
        assert [process.wait(90) for process in running.values()] == [0, 0]

    for user, other in (("retinue", "temporal"), ("retinue_worker", "temporal"), ("temporal", "retinue")):
        password = PASSWORDS[f"{user.removeprefix('retinue_').upper()}_DB_PASSWORD"]
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            lab.call(asyncpg.connect(f"postgresql://{user}:{password}@127.0.0.1:{embedded.port}/{other}"))


def test_namespace_job_can_run_twice(config, stack_at, tmp_path):
    stack, job = stack_at(tmp_path), config["services"]["temporal-namespace"]
    script, namespace = job["command"]
    assert namespace == "default"  # which the embedded server has already
    path = f"{stack.program('temporal').parent}:{os.defpath}"
    env = {"TEMPORAL_ADDRESS": stack.temporal().address, "PATH": path, "HOME": str(tmp_path)}
    for _ in range(2):
        said = subprocess.check_output([*job["entrypoint"], script.replace("$$", "$"), "another"], env=env, text=True)
        assert re.search(r"RetentionTtl +720h", said)
