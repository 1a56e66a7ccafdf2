"""Changes a stored manifest by its keys, as another release or a wrong clock would have."""

import json


def amend(directory, **keys):
    path = directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))
