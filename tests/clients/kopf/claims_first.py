"""The operator of acts_first.py, changed to claim an approval before it resets the machine.

The claim is a request of its own, because kopf sends `patch` only after the handler has returned.
"""

from datetime import UTC, datetime
from typing import Any
from urllib.request import urlopen
from uuid import uuid4

import kopf
from kubernetes.client import ApiException, CustomObjectsApi


def claim(meta: kopf.Meta, plan: str, attempt: int, logger: kopf.Logger) -> bool:
    token = str(uuid4())
    patch = {
        "metadata": {"annotations": {"fencepost.dev/claim": token}},
        "status": {"consumedPlanHash": plan, "consumedAttempt": attempt},
    }
    try:
        answer: Any = CustomObjectsApi().patch_namespaced_custom_object_status(
            "example.com", "v1", meta["namespace"], "widgets", meta["name"], patch
        )
    except ApiException as error:
        logger.warning("the claim failed: %s", error.body)
        return False
    if all(entry["manager"] != f"fencepost-claim/{token}" for entry in answer["metadata"].get("managedFields", [])):
        raise kopf.TemporaryError("no guard judged the claim", delay=1)
    return True


@kopf.timer("example.com", "v1", "widgets", interval=1, backoff=1)
def reconcile(body: kopf.Body, patch: kopf.Patch, logger: kopf.Logger, **_: Any) -> None:
    spec, status = dict(body.spec), dict(body.status)
    with urlopen(spec["url"]) as response:
        plan = response.read().decode()
    attempt = max(spec.get("approvedAttempt", 0), status.get("consumedAttempt", 0))
    is_spent = (status.get("consumedPlanHash"), status.get("consumedAttempt", 0)) == (plan, attempt)
    if spec.get("approvedPlanHash") == plan and not is_spent and claim(body.meta, plan, attempt, logger):
        with urlopen(spec["resetUrl"], data=b"") as response:
            patch.status["result"] = response.read().decode()
    patch.status.update(planHash=plan, lastReconciled=datetime.now(UTC).isoformat())
