"""A real S3 server on loopback: SeaweedFS, which is fetched once as the embedded programs are."""

import json
import subprocess
from contextlib import ExitStack, contextmanager, suppress

from lab import until
from obstore.exceptions import BaseError
from obstore.store import S3Store

from retinue.embedded.ports import LOOPBACK, reserve
from retinue.embedded.programs import Package, installed

SEAWEEDFS = Package("SeaweedFS", "seaweedfs-4", "seaweedfs 4.*", "")
BUCKET, ACCESS_KEY, SECRET_KEY = "records", "test-access-key", "test-secret-key"


def variables(port):
    """All that a client needs. Without keys it would ask a cloud's metadata service for some."""
    return {
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{port}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    }


def bucket(port):
    keys = {"access_key_id": ACCESS_KEY, "secret_access_key": SECRET_KEY}
    options = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
    return S3Store(BUCKET, endpoint=f"http://{LOOPBACK}:{port}", region="us-east-1", **keys, **options)


@contextmanager
def serve(folder):
    """Yields the port of a server that has `BUCKET`, and checks each request's signature."""
    weed = installed(SEAWEEDFS, print) / "bin/weed"
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    with ExitStack() as stack:
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = {name: stack.enter_context(reserve()) for name in names}
        command = [
            weed, "server", "-s3", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", f"-dir={folder}", "-s3.config=s3.json",
            "-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=20", "-s3.port.iceberg=0",
            "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
            *(f"-{name}={port}" for name, port in ports.items()),
        ]  # fmt: skip
        log = stack.enter_context((folder / "log").open("wb"))
        server = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
        stack.callback(server.kill)

        def is_ready():
            assert server.poll() is None, (folder / "log").read_text()
            with suppress(BaseError, FileNotFoundError):  # the first write creates the bucket
                return bucket(ports["s3.port"]).put("ready", b"yes")

        until(is_ready)
        yield ports["s3.port"]
