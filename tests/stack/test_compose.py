"""docker-compose.yml as Compose itself reads it. No container runs; its SQL and a job run on the embedded servers."""

import json
import os
import re
import secrets
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import pytest

from retinue.audit.database import Database
from retinue.audit.migrate import migrate
from retinue.stack import programs

ROOT = Path(__file__).parents[2]
COMPOSE = programs.Package("Docker Compose", "docker-compose-5", "docker-compose 5.*", "")
PASSWORDS = {
    name: secrets.token_hex(8) for name in ("POSTGRES_PASSWORD", "TEMPORAL_DB_PASSWORD", "RETINUE_DB_PASSWORD")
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
    assert [name for name, value in PASSWORDS.items() if value in json.dumps(worker)] == ["RETINUE_DB_PASSWORD"]
    assert (worker["environment"]["RETINUE_MODEL"], worker["environment"]["RETINUE_KEY"]) == ("a:model", None)


async def test_each_role_opens_only_its_own_databases(config, stack_at, tmp_path):
    stack = stack_at(tmp_path)
    embedded = urlsplit(stack.postgres())

    def psql(user, script):
        url = f"postgresql://{user}:{embedded.password}@127.0.0.1:{embedded.port}/postgres"
        command = [stack.program("psql"), "--set=ON_ERROR_STOP=1", url]
        subprocess.run(command, input=script, text=True, env=config["services"]["postgres"]["environment"], check=True)

    # Frees the names that the script takes.
    psql("retinue", f"CREATE ROLE postgres SUPERUSER LOGIN PASSWORD '{embedded.password}';")
    psql("postgres", "DROP DATABASE retinue; ALTER ROLE retinue RENAME TO embedded;")
    psql("postgres", config["configs"]["databases"]["content"])

    url = config["services"]["migrate"]["environment"]["RETINUE_DATABASE_URL"]
    database = await Database.connect(url.replace("@postgres/", f"@127.0.0.1:{embedded.port}/"))
    try:
        await migrate(database, upgrade=True)
    finally:
        await database.close()
    for user, other in (("retinue", "temporal"), ("temporal", "retinue")):
        password = PASSWORDS[f"{user.upper()}_DB_PASSWORD"]
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await asyncpg.connect(f"postgresql://{user}:{password}@127.0.0.1:{embedded.port}/{other}")


def test_namespace_job_can_run_twice(config, stack_at, tmp_path):
    stack, job = stack_at(tmp_path), config["services"]["temporal-namespace"]
    script, namespace = job["command"]
    assert namespace == "default"  # which the embedded server has already
    path = f"{stack.program('temporal').parent}:{os.defpath}"
    env = {"TEMPORAL_ADDRESS": stack.temporal().address, "PATH": path, "HOME": str(tmp_path)}
    for _ in range(2):
        said = subprocess.check_output([*job["entrypoint"], script.replace("$$", "$"), "another"], env=env, text=True)
        assert re.search(r"RetentionTtl +720h", said)
