#!/usr/bin/env python3
"""Runs a story of failed upgrades or of backups, in new namespaces of the current kubectl context.

Needs kubectl, helm and a default storage class. `backup` mounts one volume in two namespaces, so
it needs volumes that allow that, such as local ones. `old-chart` needs the git history.
`spread` registers three tainted nodes that run nothing, and `policy` an admission policy for its
namespace. Both remove them again. `s3` needs a store that pods can reach, named by S3_URL,
AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
"""

import base64
import json
import os
import re
import shutil
import tempfile
import threading

from cluster import FILTER, SPEC, argument_parser
from kube import TIMEOUT, Namespace, Release, client_pod
from load import Load
from tools import CHART, Failed, eventually, expect, expect_in, failure, run

DECLARED = [{"name": FILTER, **SPEC}]
SMALL = {"requests": {"cpu": "10m", "memory": "128Mi"}}
# The last chart with no `backup`, whose releases must stay upgradable.
OLD_CHART = "2266115"


def new_release(namespace):
    release = Release(namespace, "seen")
    release.values |= {"resources": SMALL, "filters": DECLARED}
    return release


def start_load(release):
    client = client_pod(release.namespace, "client", [f"{release.name}-{it}" for it in ["read", "write"]])
    return eventually(lambda: Load(client(release, "write"), client(release, "read"), FILTER), 60)


def absent(release, keys):
    return release.pod(0)("contains", FILTER, "--only=no", stdin="\n".join(keys)).splitlines()


def judge(load, release, step):
    keys = load.acknowledged[:]
    expect(load.false_negatives[:10] + absent(release, keys)[:10], [], "false negatives")
    expect(load.errors[:10], [], "errors")
    print(f"{step}: {len(keys)} keys acknowledged, no false negative, no error", flush=True)


def scale_down(new_namespace):
    release = new_release(new_namespace())
    release.apply("--wait", replicas=5)
    release.settle(5)
    load, revision = start_load(release), release.revision()

    for mistake in [{"podLabels": {"bad": "not a label"}}, {"storage": {"size": "9Gi"}}]:
        expect_in("an upgrade of its own", release.refused(replicas=1, **mistake))
    expect_in("storage.size cannot change", release.refused(storage={"size": "9Gi"}))
    expect(release.revision(), revision, "the revision")
    release.settle(5)
    judge(load, release, "refused scale-down")

    # This is what an upgrade leaves if Kubernetes takes the list of pods but not the StatefulSet.
    patch = json.dumps({"data": {"pod-3": None, "pod-4": None}})
    release.namespace.kubectl("patch", "configmap", f"{release.name}-pods", "--patch", patch)
    release.apply(replicas=3)
    replicas = json.loads(release.pod(0)("status", "--json"))["replicas"]
    expect(sum(it["state"] in ("ready", "degraded") for it in replicas) <= 3, True, "two have left")
    release.settle(3)
    load.stop()
    judge(load, release, "its retry")


def scale_to_one(new_namespace):
    release = new_release(new_namespace())
    release.apply("--wait")
    load = start_load(release)
    expect_in("an upgrade of its own", release.refused(replicas=1, podLabels={"bad": "not a label"}))
    release.settle(3)
    judge(load, release, "refused scale-down")

    # A lone replica's restart is an outage, so it is put off.
    release.apply(updateStrategy={"rollingUpdate": {"partition": 9}})
    release.apply(replicas=1)
    release.namespace.kubectl("wait", "--for=delete", *[f"pod/{release.name}-{it}" for it in (1, 2)], TIMEOUT)
    count = len(load.acknowledged)
    eventually(lambda: expect(len(load.acknowledged) > count, True, "the client made progress"))
    load.stop()
    judge(load, release, "its retry")
    release.apply(updateStrategy={"type": "OnDelete"})


def policy(new_namespace):
    """Kubernetes refuses the StatefulSet only once the hook has taken members out."""
    release = new_release(new_namespace())
    namespace = release.namespace
    release.apply("--wait", replicas=5)
    release.settle(5)
    load = start_load(release)

    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["statefulsets"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
            "validations": [{"expression": "object.spec.replicas >= 5", "message": "too few replicas"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": namespace.name, "validationActions": ["Deny"]},
    }
    try:
        for kind, spec in specs.items():
            manifest = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "spec": spec}
            run("kubectl", "create", "-f-", stdin=json.dumps({**manifest, "metadata": {"name": namespace.name}}))
        trial = ["patch", "statefulset", release.name, "--dry-run=server", "--patch", '{"spec": {"replicas": 3}}']
        eventually(lambda: failure(*namespace.command, *trial), 30)
        expect_in("too few replicas", release.refused(replicas=3))
        judge(load, release, "refused by a policy")
        namespace.kubectl("delete", "pods", *[f"{release.name}-{it}" for it in (3, 4)])
        release.settle(5)
        judge(load, release, "the two that left are back")
    finally:
        run("kubectl", "delete", ",".join(specs), namespace.name, "--ignore-not-found")
    eventually(lambda: namespace.kubectl(*trial), 30)
    release.apply(replicas=3)
    release.settle(3)
    load.stop()
    judge(load, release, "its retry")


def no_hooks(new_namespace):
    """No hook takes members out, so the majority goes with the pods, and comes back with them."""
    release = new_release(new_namespace())
    release.apply("--wait")
    load, leavers = start_load(release), [f"pod/{release.name}-{it}" for it in (1, 2)]
    eventually(lambda: expect(len(load.acknowledged) > 1000, True, "the client made progress"))
    load.stop()
    release.apply("--no-hooks", replicas=1)
    release.namespace.kubectl("wait", "--for=delete", *leavers, TIMEOUT)
    release.apply("--no-hooks", replicas=3)
    release.settle(3)
    judge(load, release, "scaled down and back")

    domain = f"{release.name}-headless.{release.namespace.name}.svc.cluster.local:50051"
    release.pod(0)("remove-replicas", *[f"{release.name}-{it}.{domain}" for it in (1, 2)])
    release.apply("--no-hooks", replicas=1)
    release.settle(1)
    judge(load, release, "scaled down after remove-replicas")


def share_claim(name, source, target):
    """Gives `target` a claim on the storage of a claim of `source`."""
    volume = source.get("pv", source.get("pvc", name)["spec"]["volumeName"])["spec"]
    volume |= {"claimRef": {"namespace": target.name, "name": name}, "persistentVolumeReclaimPolicy": "Retain"}
    claim = {it: volume[it] for it in ["accessModes", "storageClassName"]}
    claim |= {"volumeName": target.name, "resources": {"requests": volume["capacity"]}}
    for kind, its_name, spec in [("PersistentVolume", target.name, volume), ("PersistentVolumeClaim", name, claim)]:
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": its_name}, "spec": spec}
        target.kubectl("create", "-f-", stdin=json.dumps(manifest))


def finished_backups(release):
    """The names of the jobs, oldest first."""
    jobs = [it for it in release.namespace.get("jobs")["items"] if it["status"].get("succeeded")]
    return sorted(it["metadata"]["name"] for it in jobs if "-backup-" in it["metadata"]["name"])


def expect_pruned(release):
    """Waits for three backups, of which two are to be kept, and tries to restore each."""
    namespace, cron = release.namespace, f"{release.name}-backup"
    eventually(lambda: expect(len(finished_backups(release)) >= 3, True, "three backups"), 240)
    namespace.kubectl("patch", "cronjob", cron, "--patch", '{"spec": {"suspend": true}}')
    eventually(lambda: expect(namespace.get("cronjob", cron)["status"].get("active"), None, "running backups"))

    # The image cannot list files. So the backup's pod restores instead, which needs the admin token.
    template = namespace.get("cronjob", cron)["spec"]["jobTemplate"]["spec"]["template"]
    spec = json.loads(json.dumps(template["spec"]).replace(f"{release.name}-read", f"{release.name}-admin"))
    (container,) = spec["containers"]
    place = container["args"][1]
    outcomes = ["Failed", "Succeeded", "Succeeded"]
    for job, outcome in zip(finished_backups(release)[-3:], outcomes, strict=True):
        time = re.search(r"/([\d-]+T[\d.-]+Z)", namespace.kubectl("logs", f"job/{job}"))[1]
        container["args"] = ["restore", f"{place}/{time}", "--skip-existing"]
        manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": job}, "spec": spec}
        namespace.kubectl("create", "-f-", stdin=json.dumps(manifest))
        namespace.kubectl("wait", f"--for=jsonpath={{.status.phase}}={outcome}", f"pod/{job}", "--timeout=1m")
        print(f"{time}: {namespace.kubectl('logs', job).strip()}", flush=True)


def backup(new_namespace):
    first, second = new_release(new_namespace()), new_release(new_namespace())
    schedule = {"enabled": True, "schedule": "* * * * *", "keep": 2, "resources": SMALL}
    first.apply("--wait", backup=schedule)
    load = start_load(first)
    saved = load.acknowledged[:]

    expect_pruned(first)
    judge(load, first, "scheduled backup")

    claim, answers, restored = f"{first.name}-backups", [], threading.Event()
    share_claim(claim, first.namespace, second.namespace)

    def ask_throughout():
        while not restored.wait(0.2):
            try:
                answers.append("no" if absent(second, saved) else "maybe")
            except Failed:
                answers.append("error")

    asker = threading.Thread(target=ask_throughout, daemon=True)
    asker.start()
    second.apply(
        "--wait",
        "--wait-for-jobs",
        backup={"volume": {"existingClaim": claim}, "resources": SMALL},
        restore={"from": f"{first.namespace.name}/{first.name}"},
        filters=[*DECLARED, {"name": "new", "capacity": 100}],
    )
    eventually(lambda: expect(answers[-1], "maybe", "the restored filter's answer"), 30)
    restored.set()
    asker.join()
    expect(set(answers), {"error", "maybe"}, "the answers during the restore")
    second.pod(0)("info", "new")

    for one, other in [(first, second), (second, first)]:
        key = f"only in {one.namespace.name}"
        one.pod(0)("add", FILTER, key)
        one.settle(3)
        expect(absent(other, [key]), [key], "keys that did not cross")
    ids = {json.loads(it.pod(0)("status", "--json"))["cluster_id"] for it in (first, second)}
    expect(len(ids), 2, "the clusters")
    expect_in("for a new release", first.refused(restore={"from": "a/b"}))
    load.stop()
    judge(load, first, f"restore elsewhere, asked {len(answers)} times")
    first.namespace.kubectl("delete", "pv", second.namespace.name, "--wait=false")


def s3(new_namespace):
    # Without keys and an endpoint, the client would look for the node's role and for AWS.
    wanted = ["S3_URL", "AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
    expect([it for it in wanted if not os.environ.get(it)], [], "variables that are not set")
    keys = {it: os.environ[it] for it in wanted[2:]}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3"}, "stringData": keys}
    store = {"url": os.environ["S3_URL"], "endpoint": os.environ["AWS_ENDPOINT_URL"], "existingSecret": "s3"}
    first, second = new_release(new_namespace()), new_release(new_namespace())
    for release in first, second:
        release.namespace.kubectl("create", "-f-", stdin=json.dumps(secret))

    first.apply("--wait", backup={"enabled": True, "schedule": "* * * * *", "keep": 2, "s3": store})
    load = start_load(first)
    eventually(lambda: expect(len(finished_backups(first)) >= 2, True, "two backups"))
    saved = load.acknowledged[:]
    expect_pruned(first)
    source = {"from": f"{first.namespace.name}/{first.name}"}
    second.apply("--wait", "--wait-for-jobs", backup={"s3": store}, restore=source)
    expect(absent(second, ["never added", *saved])[:10], ["never added"], "the absent keys")
    load.stop()
    judge(load, first, f"backup to S3, and {len(saved)} keys found in its restore")


def issuer(new_namespace):
    """Stands in for cert-manager by marking the certificate's Secret as it does."""
    release = new_release(new_namespace())
    namespace, secret = release.namespace, f"{release.name}-tls"
    values = json.dumps({**release.values, "tls": {"certManager": {"issuerRef": {"name": "ours"}}}})
    render = ["helm", "template", release.release, "--namespace", namespace.name, "--dry-run=server", "-f-"]
    expect_in("Set tls.ca", failure(*render, CHART, stdin=values))
    namespace.kubectl("create", "secret", "generic", secret, "--from-literal=ca.crt=authority")
    expect_in("Set tls.ca", failure(*render, CHART, stdin=values))
    namespace.kubectl("annotate", "secret", secret, "cert-manager.io/issuer-name=ours")
    # Helm goes on to check the Certificate, whose kind the cluster need not have.
    with tempfile.TemporaryDirectory() as chart:
        shutil.copytree(CHART, chart, dirs_exist_ok=True, ignore=shutil.ignore_patterns("certificate.yaml"))
        expect_in(f"ca.crt: {base64.b64encode(b'authority').decode()}", run(*render, chart, stdin=values))


def failed_restore(new_namespace):
    release = new_release(new_namespace())
    release.apply(replicas=1, backup={"enabled": True}, restore={"from": "no/backup"})
    release.settle(1)
    expect_in("has not finished", release.refused(restore={"from": ""}))
    expect(json.loads(release.pod(0)("list", "--json")), [], "the filters")

    # Only Kubernetes refuses this value.
    expect_in("rolled back", release.refused("--rollback-on-failure", podLabels={"bad": "not a label"}))
    release.apply(podLabels={"good": "label"})
    release.settle(1)


def failures(new_namespace):
    release, shop = new_release(new_namespace()), new_namespace()
    copies = [{"namespace": shop.name, "role": "read"}]
    release.apply("--wait", "--wait-for-jobs", "--no-hooks", secrets={"copies": copies})
    release.pod(0)("info", FILTER)
    client = client_pod(shop, "client", [f"{release.name}-read"])
    eventually(lambda: client(release, "read")("info", FILTER), 30)
    print("--no-hooks, and a client in another namespace", flush=True)

    filters = [{"name": FILTER, "capacity": 5}, {"name": "later", "capacity": 5}]
    expect_in("already exists, with capacity", release.refused("--wait", filters=filters))
    release.pod(0)("info", "later")
    release.apply("--wait")
    print("a filter with another spec, and the retry", flush=True)

    release.pod(0)("create", "bloomsmith:helm-test", "--capacity=5")
    expect_in("already exists, with capacity", release.fails("test", "--logs"))
    release.pod(0)("delete", "bloomsmith:helm-test")
    expect_in("maybe\tkey", release.helm("test", "--logs"))
    print("helm test --logs", flush=True)


def rendered(new_namespace):
    release = new_release(new_namespace())
    namespace = release.namespace

    def manifests():
        return release.helm("template", CHART, "--no-hooks", "-f-", stdin=json.dumps(release.values))

    namespace.kubectl("apply", "-f-", stdin=manifests())
    release.settle(3)
    secrets = release.secrets()
    expect_in("immutable", failure(*namespace.command, "apply", "-f-", stdin=manifests()))
    expect(release.secrets() == secrets, True, "the Secrets are kept")
    eventually(lambda: release.pod(0)("info", FILTER))
    print("helm template, applied twice", flush=True)

    # As a tool that restores a namespace under another name would copy them.
    copy = Release(new_namespace(), release.release)
    for it in namespace.get("secrets,statefulsets", release.selector)["items"]:
        it["metadata"] = {"name": it["metadata"]["name"]}
        copy.namespace.kubectl("create", "-f-", stdin=json.dumps(it))
    status = json.loads(eventually(lambda: copy.pod(0)("status", "--json")))
    expect((status["ready"], status["filter_count"]), (False, 0), "the state of the copy")
    print("the CLI of a copied pod calls that pod", flush=True)


def old_chart(new_namespace):
    release = new_release(new_namespace())
    with tempfile.TemporaryDirectory() as old:
        run("git", "-C", CHART.parent, "archive", f"--output={old}/chart.tar", OLD_CHART, "helm")
        run("tar", "-xf", f"{old}/chart.tar", "-C", old)
        release.helm("install", f"{old}/helm", "-f-", "--wait", TIMEOUT, stdin=json.dumps(release.values))
    load, secrets = start_load(release), release.secrets()
    release.helm("upgrade", CHART, "--reuse-values", "--wait", TIMEOUT)
    release.settle(3)
    expect(release.secrets() == secrets, True, "the Secrets are kept")
    load.stop()
    judge(load, release, "upgrade from the old chart")


def spread(new_namespace):
    namespace = new_namespace()
    release, mark = Release(namespace, "seen"), {"bloomsmith-test": namespace.name}
    release.values |= {"nodeSelector": mark, "tolerations": [{"operator": "Exists"}]}
    text = release.helm("template", CHART, "-stemplates/statefulset.yaml", "-f-", stdin=json.dumps(release.values))
    pod = json.loads(namespace.kubectl("create", "--dry-run=client", "-ojson", "-f-", stdin=text))["spec"]["template"]
    pod["spec"]["volumes"].append({"name": "data", "emptyDir": {}})

    def create(kind, name, labels, **fields):
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": labels}, **fields}
        namespace.kubectl("create", "-f-", stdin=json.dumps(manifest))

    # None has a zone, and by room alone the first would get every pod.
    nodes = {f"{namespace.name}-{n}": cores for n, cores in enumerate([64, 2, 2])}
    try:
        for name, cores in nodes.items():
            room = {"cpu": str(cores), "memory": f"{2 * cores}Gi", "pods": "9"}
            spec = {"taints": [{"key": "bloomsmith-test", "effect": "NoSchedule"}]}
            create("Node", name, {**mark, "kubernetes.io/hostname": name}, spec=spec, status={"capacity": room})
        for name in nodes:
            create("Pod", name, pod["metadata"]["labels"], spec=pod["spec"])
        eventually(lambda: expect({it["spec"].get("nodeName") for it in release.pods()}, set(nodes), "the nodes"), 30)
    finally:
        namespace.kubectl("delete", "nodes", "--ignore-not-found", *nodes)


def main():
    stories = [scale_down, scale_to_one, policy, no_hooks, backup, s3, failed_restore]
    stories += [failures, issuer, rendered, old_chart, spread]
    stories = {it.__name__.replace("_", "-"): it for it in stories}
    parser = argument_parser(__doc__)
    parser.add_argument("story", choices=stories)
    args, namespaces = parser.parse_args(), []

    def new_namespace():
        namespaces.append(Namespace(args.image))
        return namespaces[-1]

    try:
        stories[args.story](new_namespace)
    except (Failed, KeyboardInterrupt) as error:
        names = " ".join(it.name for it in namespaces)
        raise SystemExit(f"\nFAILED: {error}\nLook around, then: kubectl delete namespace {names}") from None
    run("kubectl", "delete", "namespace", "--wait=false", *[it.name for it in namespaces])
    print("Passed.")


if __name__ == "__main__":
    main()
