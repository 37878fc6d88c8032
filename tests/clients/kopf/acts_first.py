"""Resets a machine once its plan is approved, and records that afterwards. It knows nothing of Fencepost.

Each pass asks spec.url for the hash of the plan. A POST to spec.resetUrl is the action that must not repeat.
"""

from datetime import UTC, datetime
from typing import Any
from urllib.request import urlopen

import kopf


@kopf.timer("example.com", "v1", "widgets", interval=1, backoff=1)
def reconcile(body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
    spec, status = dict(body.spec), dict(body.status)
    with urlopen(spec["url"]) as response:
        plan = response.read().decode()
    consumed = status.get("consumedPlanHash")
    if spec.get("approvedPlanHash") == plan and consumed != plan:
        with urlopen(spec["resetUrl"], data=b"") as response:
            patch.status["result"] = response.read().decode()
        consumed = plan
    if consumed:
        patch.status["consumedPlanHash"] = consumed
    patch.status.update(planHash=plan, lastReconciled=datetime.now(UTC).isoformat())
