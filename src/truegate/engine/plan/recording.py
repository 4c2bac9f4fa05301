"""What a plan says of a file of model calls, once it is known that the file can serve."""

from truegate.core.files import relative
from truegate.core.jsontext import as_text
from truegate.core.plan import RecordingPin
from truegate.core.secrets import masked
from truegate.engine.plan.estimator import Estimator
from truegate.engine.spend.recording import check_recordable, read_recording
from truegate.engine.suite.loading import LoadedSuite


def recording_of(
    suite: LoadedSuite, estimator: Estimator, lane: str | None, *, distributed: bool
) -> RecordingPin | None:
    """Nothing where the answers are saved already."""
    settings, folder = suite.settings, suite.workspace.folder
    if not (estimator.answering and (name := settings.replay or settings.record)):
        return None
    key = ("replay" if settings.replay else "record",)
    if not (lane or any(needs.calls_a_model for needs in estimator.parts())):
        message = "this suite makes no model call that Truegate sees. Give its target a `proxy`."
        raise suite.origin.refuse(key, message)
    if settings.target.hides_inputs and estimator.target.calls_a_model:
        raise suite.origin.refuse(key, "a policy's calls are never kept. Leave this out.")
    if settings.replay and distributed:
        raise suite.origin.refuse(key, "a replay stays on this machine. Remove --distributed.")
    (read_recording if settings.replay else check_recordable)(folder / name)
    cell = [f"{key}={as_text(it)}" for key, it in masked(dict(suite.workspace.variables)).items()]
    scope = " ".join([lane or settings.name, *cell])
    return RecordingPin(relative(folder / name, folder), scope, bool(settings.replay))
