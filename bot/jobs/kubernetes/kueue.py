"""Why Kueue holds a Job back, from the Workload that it makes for the Job. No I/O."""

from dataclasses import dataclass

from bot.jobs.kubernetes.manifests import Manifest

GROUP = "kueue.x-k8s.io"
VERSIONS = ("v1beta2", "v1beta1")
JOB_LABEL = f"{GROUP}/job-uid"
# A queue that is missing, or does not cover a resource that the Job asks for.
_MISCONFIGURED = ("doesn't exist", "unavailable in ClusterQueue")
_LONGEST_REASON = 400


@dataclass(frozen=True)
class Held:
    reason: str
    """In Kueue's words, on one line."""

    @property
    def is_misconfigured(self) -> bool:
        """Whether only the operator can end the wait, however much capacity comes free."""
        return any(sign in self.reason for sign in _MISCONFIGURED)


def why_held(workload: Manifest) -> Held | None:
    """None if Kueue has given no reason."""
    status = workload.get("status", {})
    no_quota = [
        each
        for each in status.get("conditions", ())
        if (each["type"], each["status"]) == ("QuotaReserved", "False")
    ]
    unready = [each for each in status.get("admissionChecks", ()) if each.get("state") != "Ready"]
    reason = next((each["message"] for each in (*no_quota, *unready) if each.get("message")), "")
    return Held(" ".join(reason.split())[:_LONGEST_REASON]) if reason else None
