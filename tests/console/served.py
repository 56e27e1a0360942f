"""`retinue console` as a process, with a token for each role."""

import os
import sys
import uuid

import httpx2

ROLES = ("viewer", "reviewer", "operator")


class Console:
    def __init__(self, lab, *options, constants=None):
        reading, writing = os.pipe()
        self.process = lab.spawn(
            "console", "--port", "0", *options, stdout=writing, stderr=sys.__stderr__, constants=constants
        )
        os.close(writing)
        self._stdout = os.fdopen(reading)
        self.printed = [self._stdout.readline().strip() for _ in range(2)]
        self.url = self.printed[0].split()[-1]
        self.names = {role: f"{role}-{uuid.uuid4().hex[:6]}" for role in ROLES}
        self.tokens = {role: lab.do.create_token(self.names[role], role) for role in ROLES}
        self.nobody, self.viewer, self.reviewer, self.operator = self._clients = [
            httpx2.Client(base_url=self.url, headers=headers, timeout=90, trust_env=False)
            for headers in [{}, *({"Authorization": f"Bearer {token}"} for token in self.tokens.values())]
        ]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        self.process.terminate()
        self.process.wait()
        self._stdout.close()
