"""A preflight: the free requests that show whether a run could work. No case is sent."""

import asyncio
import os
from contextlib import AsyncExitStack

from truegate.core.errors import Refused
from truegate.core.interfaces import Context, Probe
from truegate.core.secrets import Secrets
from truegate.engine.suite.loading import LoadedSuite, Source, load_suites
from truegate.engine.suite.options import RunOptions
from truegate.engine.suite.resume_info import new_subject


async def preflight(source: Source, options: RunOptions) -> list[Probe]:
    """Each address is probed once, however many cells of a matrix use it."""
    suites = load_suites(source, list(options.overrides()))
    subject, secrets = new_subject(), Secrets(os.environ)
    probes: list[Probe] = []
    async with AsyncExitStack() as stack:
        for suite in {getattr(it.settings.target, "url", None): it for it in suites}.values():
            probes += await _probe(suite, Context(suite.workspace, secrets, stack, {}, subject))
    if not probes:
        raise Refused("Only an `sse` target has a preflight. Use --dry-run to check this suite.")
    return [Probe(probe.ok, secrets.redact_error(probe.message)) for probe in probes]


async def _probe(suite: LoadedSuite, context: Context) -> list[Probe]:
    target = suite.settings.target
    seconds = target.timeout or suite.settings.timeout
    try:
        async with asyncio.timeout(seconds):
            return list(await target.preflight(context))
    except TimeoutError:
        return [Probe(False, f"The route did not answer within {seconds:g} s.")]
    except ValueError as error:
        raise suite.origin.refuse(("target",), str(error)) from None
