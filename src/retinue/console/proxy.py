"""Takes a request's user from the sign-in proxy in front of the console."""

import hmac
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from fastapi import HTTPException
from starlette.datastructures import Headers

from retinue.settings import Settings
from retinue.storage.tokens import is_name
from retinue.types.config import Grant, SignInProxyConfig
from retinue.types.errors import RetinueError

SECRET_HEADER = "X-Retinue-Proxy-Secret"
_SHORTEST_SECRET = 16


@dataclass(frozen=True)
class SignInProxy:
    """Anyone who reaches the console's port can write a header. So the proxy proves itself with a secret."""

    config: SignInProxyConfig
    secret: bytes = field(repr=False)

    @classmethod
    def of(cls, settings: Settings) -> "SignInProxy | None":
        """The proxy that `retinue.yaml` names, if any. Raises `RetinueError` if its secret is not set."""
        if (config := settings.config.sign_in_proxy) is None:
            return None
        secret = settings.variable(config.secret_env) or ""
        if len(secret) < _SHORTEST_SECRET:
            raise RetinueError(
                f"sign_in_proxy in retinue.yaml needs a secret of at least {_SHORTEST_SECRET} characters in "
                f"{config.secret_env}. Make one with `openssl rand -hex 32`, and have the proxy send it as "
                f"{SECRET_HEADER}."
            )
        return cls(config, secret.encode(errors="surrogateescape"))

    def identify(self, headers: Headers) -> tuple[str, Grant] | None:
        """The user's name and rights. None if the request did not come through the proxy, or names nobody."""
        secret, names = headers.get(SECRET_HEADER), headers.getlist(self.config.user_header)
        if secret is None or not any(names):
            return None
        if not hmac.compare_digest(secret.encode("latin-1"), self.secret):
            raise HTTPException(401, f"{SECRET_HEADER} is not the secret in {self.config.secret_env}.")
        name = names[0].encode("latin-1").decode(errors="surrogateescape")
        # A proxy that adds to the browser's own header sends two, or joins them with a comma.
        if len(names) > 1 or "," in name or not is_name(name):
            raise HTTPException(400, f"{self.config.user_header} must hold one name. Have the proxy replace it.")
        for pattern, grant in self.config.users.items():
            if fnmatchcase(_fold(name), _fold(pattern)):
                return name, grant
        raise HTTPException(403, f"{name} has no role here. Roles are under sign_in_proxy.users in retinue.yaml.")


def _fold(name: str) -> str:
    """Only ASCII, since `lower` also turns other letters, such as the Kelvin sign, into ASCII ones."""
    return name.encode(errors="replace").lower().decode()
