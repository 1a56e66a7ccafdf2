"""Changes a stored manifest by its keys, as another release or a wrong clock would have."""

import json

from flightrec.store import recurrence


def amend(directory, **keys):
    path = directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def remove_by_limit(store, *ids):
    recurrence.remember(store, [store.open(name) for name in ids])
    for name in ids:
        store.remove(name)
