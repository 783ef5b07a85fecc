"""A release of the chart and its clients, in the current kubectl context."""

import json

from tools import CHART, eventually, expect, failure, run

TIMEOUT = "--timeout=5m"


class Namespace:
    """A new one, which enforces the restricted Pod Security level."""

    def __init__(self, image):
        self.image = image
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"generateName": "bloomsmith-test-", "labels": labels}
        manifest = json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        self.name = run("kubectl", "create", "-f-", "-ojsonpath={.metadata.name}", stdin=manifest)
        self.command = ["kubectl", "--namespace", self.name]

    def kubectl(self, *args, stdin=""):
        return run(*self.command, *args, stdin=stdin)

    def get(self, *args):
        return json.loads(self.kubectl("get", "-ojson", *args))


class Release:
    def __init__(self, namespace, release):
        self.namespace, self.release, self.name = namespace, release, f"{release}-bloomsmith"
        repository, _, tag = namespace.image.rpartition(":")
        self.values = {"image": {"repository": repository, "tag": tag}}
        self.service = f"{self.name}.{namespace.name}.svc:50051"
        self.selector = f"-lapp.kubernetes.io/instance={release}"

    def helm(self, verb, *args, stdin=""):
        return run("helm", verb, self.release, "--namespace", self.namespace.name, *args, stdin=stdin)

    def apply(self, *flags, **values):
        """Installs or upgrades. The values add to the earlier ones."""
        self.values |= values
        return self.helm("upgrade", CHART, "--install", "-f-", TIMEOUT, *flags, stdin=json.dumps(self.values))

    def fails(self, verb, *args):
        """Runs a command of Helm that must fail, and returns all that it printed."""
        return failure("helm", verb, self.release, "--namespace", self.namespace.name, TIMEOUT, *args)

    def refused(self, *flags, **values):
        """An upgrade that must fail. Its values are then forgotten."""
        command = ["helm", "upgrade", self.release, CHART, "--namespace", self.namespace.name, "-f-"]
        return failure(*command, TIMEOUT, *flags, stdin=json.dumps(self.values | values))

    def revision(self):
        return json.loads(self.helm("status", "-ojson"))["version"]

    def stateful_set(self, shard):
        return f"{self.name}-shard-{shard}" if shard else self.name

    def pod(self, ordinal, shard=0):
        return Cli(self.namespace, f"{self.stateful_set(shard)}-{ordinal}")

    def scrape(self, pod):
        return run("kubectl", "get", "--raw", f"/api/v1/namespaces/{self.namespace.name}/pods/{pod}:9090/proxy/metrics")

    def pod_names(self):
        return [it["metadata"]["name"] for it in self.pods()]

    def pods(self):
        return self.namespace.get("pods", f"{self.selector},app.kubernetes.io/component=replica")["items"]

    def secrets(self):
        secrets = self.namespace.get("secrets", self.selector)["items"]
        return {it["metadata"]["name"]: it["data"] for it in secrets}

    def settle(self, replicas):
        """Waits until Kubernetes and the replicas agree that so many of each shard are ready, and no others."""
        shards = self.values.get("shards", 1)
        for shard in range(shards):
            self.namespace.kubectl("rollout", "status", f"statefulset/{self.stateful_set(shard)}", TIMEOUT)
        count = shards * replicas

        def check():
            conditions = [it["status"].get("conditions", []) for it in self.pods()]
            ready = [it["status"] for of_pod in conditions for it in of_pod if it["type"] == "Ready"]
            expect(ready, ["True"] * count, "the pods' readiness")
            status = json.loads(self.pod(0)("status", "--json"))
            expect([it["state"] for it in status["replicas"]], ["ready"] * count, "the replicas' states")
            expect(status["changing"], False, "the membership is changing")

        eventually(check)


class Cli:
    """Runs `bloomsmith` in a pod."""

    def __init__(self, namespace, pod):
        self.command = [*namespace.command, "exec", "-i", pod, "--", "bloomsmith"]

    def __call__(self, *args, stdin=""):
        return run(*self.command, *args, stdin=stdin)


def client_pod(namespace, name, secrets):
    """A pod that has only the given Secrets, each at /secrets/NAME."""
    container = {
        "name": "client",
        "image": namespace.image,
        "imagePullPolicy": "IfNotPresent",
        # The image has no `sleep`, so an idle server keeps the pod running.
        "args": ["serve", "--listen=127.0.0.1:0", "--data-dir=/idle/data"],
        # With no request, a busy node can hold it up for longer than a server waits for a handshake.
        "resources": {"requests": {"cpu": "300m"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "idle", "mountPath": "/idle"}]
        + [{"name": it, "mountPath": f"/secrets/{it}"} for it in secrets],
    }
    spec = {
        "containers": [container],
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "volumes": [{"name": "idle", "emptyDir": {}}]
        + [{"name": it, "secret": {"secretName": it}} for it in secrets],
    }
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    namespace.kubectl("create", "-f-", stdin=json.dumps(manifest))
    namespace.kubectl("wait", "--for=condition=Ready", f"pod/{name}", TIMEOUT)
    return lambda release, role: as_role(Cli(namespace, name), release, role)


def as_role(cli, release, role):
    secret = f"/secrets/{release.name}-{role}"
    cli.command += ["--server", release.service, "--tls-ca", f"{secret}/ca.crt", "--token-file", f"{secret}/token"]
    return cli
