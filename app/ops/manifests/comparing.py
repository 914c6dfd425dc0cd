"""What applying a manifest would change of one task."""

from app.control.comparisons import Change
from app.control.tasks.validation import require_agent
from app.definitions.playbooks.models import PlaybookDefinition
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.models import Task
from app.kit.errors import Invalid
from app.kit.fields import pick
from app.kit.identity.caller import Caller
from app.ops.manifests.applying import with_agent
from app.ops.manifests.lookup import Lookup, keys_of
from app.ops.manifests.models import Manifest


async def change_in(manifest: Manifest, stored: Task, playbooks: PlaybookStore, caller: Caller) -> Change:
    """The task's entry, its playbook's, or both. Any others are ignored."""
    entries = [each for each in manifest.tasks if each.key in (stored.key, stored.id)]
    entry = min(entries, key=lambda each: each.team != stored.team, default=None)
    ref = entry.playbook if entry else stored.playbook
    key = ref and (ref.id if entry else (await keys_of(playbooks, [ref])).get(ref.id))
    # A task that pins a version would not run the one in the files.
    named = [each for each in manifest.playbooks if ref and each.key in (key, ref.id) and not ref.version]
    playbook = min(named, key=lambda each: each.team != stored.team, default=None)
    if not (entry or playbook):
        raise Invalid(f"The files have no task with the key {stored.key!r}, and no playbook that it would run.")
    if entry and ref and (found := await Lookup(playbooks, caller).reference(ref.id, stored.team)):
        entry = entry.model_copy(update={"playbook": ref.model_copy(update={"id": found.id})})
    task = None
    if entry:
        task = with_agent(entry, stored).as_input()
        require_agent(task, entry.agent_field)
    return Change(task, PlaybookDefinition(**pick(playbook, PlaybookDefinition.model_fields)) if playbook else None)
