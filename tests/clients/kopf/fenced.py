"""Fetches each Widget's spec.url and writes the answer to status.health, for a `fence` rule.

kopf sends the metadata and the status of its own `patch` in separate requests, so this makes the request itself.
"""

from typing import Any
from urllib.request import urlopen

import kopf
from kubernetes.client import CustomObjectsApi


@kopf.timer("example.com", "v1", "widgets", interval=1, backoff=1)
def check(body: kopf.Body, **_: Any) -> None:
    # `body` is live, and follows the object during the check.
    meta, spec = dict(body.meta), dict(body.spec)
    with urlopen(spec["url"]) as response:
        health = response.read().decode()
    patch = {
        "metadata": {"generation": meta["generation"], "uid": meta["uid"]},
        "status": {"health": health},
    }
    CustomObjectsApi().patch_namespaced_custom_object_status(
        "example.com", "v1", meta["namespace"], "widgets", meta["name"], patch
    )
