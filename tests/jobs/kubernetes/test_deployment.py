"""The bot's own manifests, applied to the real API server. No container runs."""

import json
import subprocess

import pytest
import yaml

from bot.config.server.schema import load_server
from tests.deploy.image import last
from tests.jobs.kubernetes.control_plane import DEPLOY
from tests.support.programs import program

pytestmark = pytest.mark.xdist_group("kubernetes")


def selects(selector, labels):
    return bool(selector) and selector.items() <= labels.items()


def test_the_manifests_apply_and_their_pod_is_admitted_as_restricted(credentials, tmp_path):
    def kubectl(*args, stdin=None, status=0):
        reach = [f"--kubeconfig={credentials / 'admin.yaml'}", f"--cache-dir={tmp_path}"]
        command = [program("kubectl", "kubectl"), *reach, *args]
        done = subprocess.run(command, input=stdin and json.dumps(stdin), capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    applied = kubectl("apply", "-k", DEPLOY, "--server-side", "--validate=strict", "-o", "json")
    assert applied.stderr == ""
    items = json.loads(applied.stdout)["items"]
    assert "Secret" not in {one["kind"] for one in items}
    own = {one["kind"]: one for one in items if one["metadata"].get("namespace") == "pullwright"}
    template = own["Deployment"]["spec"]["template"]
    metadata = template["metadata"] | {"name": "admitted", "namespace": "pullwright"}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
    spec = json.loads(kubectl("create", "-f", "-", "-o", "json", stdin=pod).stdout)["spec"]
    kubectl("delete", "pod", "admitted", "--namespace=pullwright", "--force", "--wait=false")
    del pod["spec"]["securityContext"]["seccompProfile"]
    assert 'violates PodSecurity "restricted' in kubectl("create", "-f", "-", stdin=pod, status=1).stderr

    labels, [container] = metadata["labels"], spec["containers"]
    policy = next(one for one in items if one["metadata"]["name"] == "only-dns-and-the-bot")
    binding = next(one for one in items if one["kind"] == "RoleBinding")
    assert selects(own["Service"]["spec"]["selector"], labels)
    assert selects(own["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"], labels)
    assert selects(policy["spec"]["egress"][1]["to"][0]["podSelector"]["matchLabels"], labels)
    assert [subject["name"] for subject in binding["subjects"]] == [spec["serviceAccountName"]]

    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    image = dict(pair.split("=") for pair in last("ENV").split())
    folder, _, file = image["PULLWRIGHT_CONFIG"].rpartition("/")
    assert "emptyDir" in mounted[image["PULLWRIGHT_DATA_DIR"]]
    assert mounted[folder]["configMap"]["name"] == own["ConfigMap"]["metadata"]["name"]
    assert yaml.safe_load(own["ConfigMap"]["data"][file]) == yaml.safe_load((DEPLOY / file).read_text())
    assert container["ports"][0]["containerPort"] == int(last("EXPOSE"))
    assert spec["securityContext"]["runAsUser"] == int(last("USER").partition(":")[0])
    pause = int(container["lifecycle"]["preStop"]["exec"]["command"][-1])
    drain = load_server(DEPLOY / file).drain_for.total_seconds()
    assert pause + drain + 15 <= spec["terminationGracePeriodSeconds"]
