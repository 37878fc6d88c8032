"""Reboots a machine once for each size of a Widget. Each reboot is a line in the file $EFFECTS.

It reboots first, so after a crash it does so again. With CORRECTED=true it first claims the size, with the resourceVersion
that it read. A counter in the status keeps rising either way.
"""

import os
from http import HTTPStatus
from typing import Any

import kopf
from kubernetes.client import ApiException, CustomObjectsApi

CORRECTED = os.environ.get("CORRECTED") == "true"


@kopf.on.create("example.com", "v1", "widgets", backoff=0.1)
@kopf.on.update("example.com", "v1", "widgets", backoff=0.1)
def reboot(name: str, namespace: str | None, **_: Any) -> None:
    reboot_once(name, namespace)


def reboot_once(name: str, namespace: str | None) -> None:
    api = CustomObjectsApi()
    place = ("example.com", "v1", namespace or "", "widgets", name)
    widget: Any = api.get_namespaced_custom_object(*place)
    size = widget["spec"]["size"]
    if widget.get("status", {}).get("rebootedFor") == size:
        return
    record = {"metadata": {}, "status": {"rebootedFor": size}}
    if CORRECTED:
        record["metadata"] = {"resourceVersion": widget["metadata"]["resourceVersion"]}
        try:
            api.patch_namespaced_custom_object_status(*place, record)
        except ApiException as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            # kopf would note a failure in an annotation, and leave that behind if the edit is undone meanwhile.
            reboot_once(name, namespace)
            return
    with open(os.environ["EFFECTS"], "a") as effects:
        print("reboot", name, "for size", size, file=effects)
    if not CORRECTED:
        api.patch_namespaced_custom_object_status(*place, record)


@kopf.timer("example.com", "v1", "widgets", interval=1, initial_delay=1)
def beat(status: kopf.Status, patch: kopf.Patch, **_: Any) -> None:
    patch.status["beats"] = status.get("beats", 0) + 1
