"""Runs a `command` with `gateway`: the program's requests to its model come here, and go through the journal."""

from collections.abc import Mapping
from contextlib import nullcontext

import aiohttp

from retinue.agents.command import output_of, program_environment
from retinue.agents.gateway.files import program_files
from retinue.agents.gateway.providers import PROVIDERS
from retinue.agents.gateway.server import GatewayServer
from retinue.agents.gateway.session import Session
from retinue.agents.gateway.upstream import Upstream
from retinue.agents.gateway.warnings import Warnings
from retinue.agents.runner import BUSY_LOOP_STATE_AGE, Output, Runner
from retinue.journal.context import TaskContext
from retinue.journal.errors import Rejected
from retinue.settings import Settings
from retinue.storage.reviews import Question
from retinue.tools.processes import CommandResult, run_command
from retinue.tools.workdirs import loopback
from retinue.tools.workdirs.calls import WorkdirCalls
from retinue.types.errors import RetinueError, ToolError
from retinue.types.values import Json, as_text


class GatewayRunner(Runner):
    """Starts the program anew in each attempt."""

    max_state_age = BUSY_LOOP_STATE_AGE

    async def run(self, context: TaskContext, input: Json) -> Output:
        """Gives the program's stdout, as a plain command does."""
        settings, terminal = self.resources.settings, self.resources.terminal
        if context.definition.effect == "once" and not self.calls.playback:
            await self._ask_before_restart(context)
        warnings = Warnings(self.calls.journal, terminal.warn if terminal else lambda message: None)
        workdir = self.resources.workdir(context, self.calls)
        if self.calls.playback and not (workdir and await workdir.directory.is_sealed()):
            raise RetinueError("An eval runs a program only in the sandbox, which needs bubblewrap and a `workdir`.")
        async with (
            aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(sock_connect=30),  # the attempt has its own timeout
                connector=aiohttp.TCPConnector(limit=0),
                trust_env=True,
            ) as http,
            program_files(self.calls.journal, workdir, context.definition) if workdir else nullcontext() as files,
        ):
            session = Session(self.calls, context, settings, Upstream(http, self.calls.tracker), warnings, files)
            server, stdin = GatewayServer(session, self.calls), as_text(input).encode(errors="replace")
            try:
                if workdir:
                    done = await self._run_in_sandbox(workdir, server, context.definition.command, stdin)
                else:
                    done = await self._run_program(server, context.definition.command, stdin)
                if done.exit_code == 0:
                    await session.close()
            finally:
                session.handouts.abandon()
            return Output(output_of(context.definition, done))

    async def _run_in_sandbox(
        self, workdir: WorkdirCalls, server: GatewayServer, command: list[str], stdin: bytes
    ) -> CommandResult:
        with loopback.handover() if await workdir.directory.is_sealed() else nullcontext() as handover:
            async with server.listening(handover.listener() if handover else None) as address:
                env = _environment(self.resources.settings, address, server.token, {})
                launcher = handover.launcher if handover else ()
                return await workdir.directory.run(workdir.files, command, stdin=stdin, env=env, launcher=launcher)

    async def _run_program(self, server: GatewayServer, command: list[str], stdin: bytes) -> CommandResult:
        settings, terminal = self.resources.settings, self.resources.terminal
        try:
            async with server.listening() as address:
                env = _environment(settings, address, server.token, program_environment())
                if terminal:
                    return await terminal.run(command, env)
                return await run_command(command, stdin, cwd=settings.root, env=env)
        except ToolError as error:  # it cannot be started
            raise RetinueError(str(error)) from None

    async def _ask_before_restart(self, context: TaskContext) -> None:
        """With `effect: once`, what the program does outside its tools must not be repeated unasked."""
        spec, journal, reviews = context.definition, self.calls.journal, self.calls.reviews
        key = f"start.{sum(key.startswith('start.') for key in journal.entries)}"
        if key != "start.0":
            question = f"{spec.name} has been started before, and did not finish. Start it again?"
            answer = await reviews.answer(key) or await reviews.ask(
                Question(
                    position=key, kind="tool", question=question, proposal={"command": spec.command}, tool=spec.name
                )
            )
            if answer["decision"] == "reject":
                raise Rejected.from_answer(f"Another start of {spec.name}", answer)
        await journal.note(key, "", "start")


def _environment(settings: Settings, address: str, token: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """The `inherited` one, with the gateway in place of each provider."""
    model_keys = {model.api_key_env for model in settings.config.models.values()}
    env = {name: value for name, value in inherited.items() if name not in model_keys}
    for name, provider in PROVIDERS.items():
        # With no key of the worker's, the program's own credential fills the header.
        base = f"{address}/{name}" if provider.credential(settings) else f"{address}/{token}/{name}"
        env |= dict.fromkeys(provider.address_variables, f"{base}/v1".removesuffix(provider.path))
        env |= {variable: token for variable in provider.key_headers if settings.variable(variable)}
    env.setdefault("OPENAI_API_KEY", token)  # OpenAI's clients do not start without one
    env.setdefault("OPENAI_AGENTS_DISABLE_TRACING", "1")  # its traces would go to OpenAI with the token for a key
    direct = ",".join(filter(None, (env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1")))
    return env | {"NO_PROXY": direct, "no_proxy": direct}
