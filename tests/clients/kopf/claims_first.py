"""The operator of acts_first.py, changed to claim an approval before it resets the machine.

The claim is a request of its own, because kopf sends `patch` only after the handler has returned.
"""

from datetime import UTC, datetime
from typing import Any
from urllib.request import urlopen
from uuid import uuid4

import kopf
from kubernetes.client import ApiException, CustomObjectsApi


def claim(meta: kopf.Meta, plan: str, logger: kopf.Logger) -> bool:
    token = str(uuid4())
    patch = {
        "metadata": {"annotations": {"fencepost.dev/claim": token}},
        "status": {"claimedPlanHash": plan},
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
    consumed = status.get("consumedPlanHash")
    is_due = spec.get("approvedPlanHash") == plan and plan not in (consumed, status.get("claimedPlanHash"))
    if is_due and claim(body.meta, plan, logger):
        with urlopen(spec["resetUrl"], data=b"") as response:
            patch.status["result"] = response.read().decode()
        consumed = plan
    if consumed:
        patch.status["consumedPlanHash"] = consumed
    patch.status.update(planHash=plan, lastReconciled=datetime.now(UTC).isoformat())
