"""Fetches each Widget's spec.url and writes the answer to status.health, for a `generation` rule.

kopf sends the patch after the handler has returned, so the handler cannot catch a refusal. Use `action: Drop`.
"""

from typing import Any
from urllib.request import urlopen

import kopf


@kopf.timer("example.com", "v1", "widgets", interval=1, backoff=1)
def check(body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
    # `body` is live, and follows the object during the check.
    meta, spec = dict(body.meta), dict(body.spec)
    with urlopen(spec["url"]) as response:
        patch.status["health"] = response.read().decode()
    patch.status["observedGeneration"] = meta["generation"]
