"""What GKE needs of a TPU Job, which a plain API server does not check."""

import pytest

from bot.config.rules.jobs import JobRule
from bot.jobs.kubernetes.preview import preview
from bot.jobs.request import Unrunnable
from tests.jobs.project import server

GKE = "cloud.google.com/"
DISK = "ephemeral-storage"
ADDED = {
    "next": {"gke_label": "tpu8t", "topology": "2x2x4", "chips_per_vm": 8},
    "l4": {"kind": "gpu", "gke_label": "nvidia-l4", "chips_per_vm": 2},
}


def render(accelerator, pool=None, trusted=True, **keys):
    pool = {"runner": "kubernetes", "image": "ci:1", "accelerators": [accelerator], **(pool or {})}
    config = server(
        pool, accelerators=ADDED, images={"jax": {"image": "jax:2"}}, networks={"pypi": {}},
        identities={"data": {"service_account": "reader"}},
    )  # fmt: skip
    rule = JobRule.model_validate({"accelerator": accelerator, "run": "true", **keys})
    objects = {each["kind"]: each for each in preview(config, "acme/widgets", "tests", rule, trusted)}
    return objects, objects["Job"]["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("accelerator", "pool", "pods", "limits", "selectors"),
    [
        ("cpu", {}, 1, {"memory": "8Gi", DISK: "10Gi"}, []),
        ("cpu", {"memory": "2Gi", "disk": "1Gi"}, 1, {"memory": "2Gi", DISK: "1Gi"}, []),
        ("gpu", {}, 1, {"nvidia.com/gpu": "1", "memory": "8Gi", DISK: "32Gi"}, []),
        ("h100-2", {}, 1, {"nvidia.com/gpu": "2", "memory": "128Gi", DISK: "32Gi"}, ["nvidia-h100-80gb"]),
        ("custom/l4", {}, 1, {"nvidia.com/gpu": "2", "memory": "16Gi", DISK: "32Gi"}, ["nvidia-l4"]),
        ("v5e-1", {}, 1, {"google.com/tpu": "1"}, ["tpu-v5-lite-podslice", "1x1"]),
        ("v6e-8", {"chips_per_vm": 8}, 1, {"google.com/tpu": "8"}, ["tpu-v6e-slice", "2x4"]),
        ("v6e-8", {}, 2, {"google.com/tpu": "4"}, ["tpu-v6e-slice", "2x4"]),
        ("tpu7x-32", {"placement_policy": "box"}, 4, {"google.com/tpu": "4"}, ["tpu7x", "2x2x4", "box"]),
        ("v6e-8", {"placement_policy": "box"}, 2, {"google.com/tpu": "4"}, ["tpu-v6e-slice", "2x4"]),
        ("custom/next", {"placement_policy": "box"}, 2, {"google.com/tpu": "8"}, ["tpu8t", "2x2x4", "box"]),
        ("custom/next", {}, 2, {"google.com/tpu": "8"}, ["tpu8t", "2x2x4"]),
    ],
)
def test_each_vm_is_a_pod_that_takes_all_of_its_chips(accelerator, pool, pods, limits, selectors):
    objects, pod = render(accelerator, pool)
    job = objects["Job"]["spec"]
    assert (job["completions"], job["parallelism"], job["completionMode"]) == (pods, pods, "Indexed")
    assert pod["containers"][0]["resources"] == {"requests": limits, "limits": limits}
    assert list(pod["nodeSelector"].values()) == selectors
    assert ("Service" in objects) == ("subdomain" in pod) == ("NetworkPolicy" in objects) == (pods > 1)


def test_the_default_memory_is_no_ceiling_and_is_shared_by_the_containers_that_ask_for_none():
    pod = render("cpu", memory="64Gi", services={"a": {"image": "jax"}, "b": {"image": "jax"}})[1]
    limits = [each["resources"]["limits"]["memory"] for each in (*pod["containers"], *pod["initContainers"])]
    assert limits == ["64Gi", "4Gi", "4Gi"]


def test_tpu7x_on_several_vms_is_refused_without_a_placement_policy():
    with pytest.raises(Unrunnable, match="placement_policy"):
        render("tpu7x-16")


def test_the_pods_of_a_slice_find_each_other_through_a_headless_service():
    objects, pod = render("v4-16")
    service, labels = objects["Service"], objects["Job"]["spec"]["template"]["metadata"]["labels"]
    assert (service["metadata"]["name"], service["spec"]["clusterIP"]) == (pod["subdomain"], "None")
    assert service["spec"]["selector"].items() <= labels.items()


def test_spot_and_reservations_are_pool_settings():
    pod = render("v6e-4", {"spot": True})[1]
    assert pod["nodeSelector"][f"{GKE}gke-spot"] == "true"
    assert [each["key"] for each in pod["tolerations"]] == ["google.com/tpu", f"{GKE}gke-spot"]
    assert render("v6e-4", {"reservation": "ours"})[1]["nodeSelector"][f"{GKE}reservation-name"] == "ours"


@pytest.mark.parametrize("spot", [False, True])
def test_only_a_pod_that_is_not_for_spot_asks_to_keep_its_node(spot):
    assert ("safe-to-evict" in str(render("v6e-4", {"spot": spot}))) == (not spot)


@pytest.mark.parametrize(("trusted", "account"), [(True, "reader"), (False, None)])
def test_the_operators_names_are_resolved_and_only_trusted_code_gets_an_identity(trusted, account):
    objects, pod = render(
        "cpu", {}, trusted, image="jax", network="pypi", identity="data", cpu=0.5, memory="3Gi"
    )
    assert (pod.get("serviceAccountName"), pod["automountServiceAccountToken"]) == (account, False)
    assert pod["containers"][0]["image"] == "jax:2"
    assert pod["containers"][0]["resources"]["limits"] == {"cpu": "0.5", "memory": "3Gi", DISK: "10Gi"}
    assert objects["Job"]["spec"]["template"]["metadata"]["labels"]["pullwright/network"] == "pypi"
