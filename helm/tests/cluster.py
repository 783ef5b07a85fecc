#!/usr/bin/env python3
"""Installs the chart in a new namespace of the current kubectl context, and disrupts it under load.

Needs kubectl, helm and promtool, a default storage class, and room for eight pods of 1 GiB.
day_two.py has the stories of failed upgrades and of backups.
"""

import argparse
import base64
import json
import secrets
import shlex
import time
from functools import partial

from kube import TIMEOUT, Namespace, Release, client_pod
from load import Load
from tools import Failed, check_metrics, eventually, expect, expect_in, run

FILTER = "load"
# At this rate no key of the test is ever a false positive.
SPEC = {"capacity": 2_000_000, "fpRate": 1e-12}


class Story:
    def __init__(self, namespace):
        self.namespace, self.first, self.load = namespace, Release(namespace, "first"), None

    def install(self):
        notes = self.first.apply("--wait")
        self.first.settle(3)
        pasted = [run(*shlex.split(it)) for it in notes.splitlines() if it.startswith("  kubectl ")]
        expect("maybe\talice\nno\tbob\n" in pasted, True, f"the commands of the notes work: {pasted}")
        status = json.loads(self.first.pod(0)("status", "--json"))
        expect(status["memory_limit_bytes"], 2**29, "the budget under a limit of 1 GiB")

        self.first.pod(0)("create", FILTER, f"--capacity={SPEC['capacity']}", f"--fp-rate={SPEC['fpRate']}")
        self.client = client_pod(self.namespace, "client", [f"{self.first.name}-{it}" for it in ["read", "write"]])
        self.load = Load(self.client(self.first, "write"), self.client(self.first, "read"), FILTER)
        self.first.helm("test", "--logs")
        self.secrets = self.first.secrets()

    def metrics(self):
        self.first.pod(0)("template", "set", "tenant:", "--capacity=9", "--max-filters=9")
        for pod in self.first.pods():
            path = f"/api/v1/namespaces/{self.namespace.name}/pods/{pod['metadata']['name']}:9090/proxy/metrics"
            eventually(lambda path=path: check_metrics(run("kubectl", "get", "--raw", path)))

    def delete_each_pod(self):
        for ordinal in range(3):
            self.namespace.kubectl("delete", "pod", f"{self.first.name}-{ordinal}")
            self.first.settle(3)

    def delete_each_pod_with_its_volume(self):
        before = self.replica_ids()
        for ordinal in range(3):
            pod = f"{self.first.name}-{ordinal}"
            self.namespace.kubectl("delete", f"pvc/data-{pod}", f"pod/{pod}")
            self.first.settle(3)
        expect(before & self.replica_ids(), set(), "disks that survived")

    def rolling_upgrade(self):
        before = {it["metadata"]["uid"] for it in self.first.pods()}
        self.first.apply("--wait", podAnnotations={"restarted": "once"})
        self.first.settle(3)
        expect(before & {it["metadata"]["uid"] for it in self.first.pods()}, set(), "pods that survived")
        expect(self.first.secrets() == self.secrets, True, "the Secrets are kept")

    def scale_to_five(self):
        self.three = self.first.revision()
        self.first.apply("--wait", replicas=5)
        self.first.settle(5)
        self.first.helm("test")

    def scale_to_three(self):
        self.first.apply("--wait", replicas=3)
        self.expect_shrunk()

    def roll_back_to_five_on_old_volumes(self):
        self.first.helm("rollback", "--wait", TIMEOUT)
        self.first.settle(5)

    def roll_back_to_three(self):
        self.first.helm("rollback", self.three, TIMEOUT)
        self.expect_shrunk()

    def merge_into_a_second_release(self):
        second, odd = Release(self.namespace, "second"), "-\"'$(POD_NAME)$$"
        filters = [{"name": FILTER, **SPEC}, {"name": odd, "capacity": "1k", "seed": str(2**64 - 1)}]
        peer = self.first.service
        second.apply(filters=filters, server={"allowPeers": [peer]}, networkPolicy={"enabled": True})
        second.settle(3)
        expect(json.loads(second.pod(0)("info", "--json", "--", odd))["spec"]["seed"], 2**64 - 1, "the seed")

        client = client_pod(self.namespace, "merger", [f"{second.name}-admin", f"{self.first.name}-read"])
        secret, keys = f"/secrets/{self.first.name}-read", self.load.acknowledged[:]
        merge = ["merge", FILTER, "--from", FILTER, "--peer", peer]
        merge += ["--peer-tls-ca", f"{secret}/ca.crt", "--peer-token-file", f"{secret}/token"]
        client(second, "admin")(*merge)
        self.expect_keys(second, keys)
        second.helm("uninstall", "--wait")

    def rotate_the_replica_token_and_reissue_the_certificate(self):
        name = f"{self.first.name}-replica"
        old, new = base64.b64decode(self.secrets[name]["token"]).decode(), secrets.token_hex(20)
        for tokens in [f"{old}\n{new}", f"{new}\n{old}", new]:
            patch = json.dumps({"stringData": {"token": tokens}})
            self.reload("loaded new tokens", partial(self.namespace.kubectl, "patch", "secret", name, "-p", patch))
        self.reload("loaded a new certificate", lambda: self.first.apply(tls={"extraNames": ["seen.test"]}))
        expect(base64.b64decode(self.first.secrets()[name]["token"]).decode() == new, True, "the token is kept")
        self.client(self.first, "read")("--tls-server-name", "seen.test", "status")

    def upgrade_and_roll_back_while_all_are_down(self):
        self.load.stop()
        healthy = self.first.revision()
        # The chart cannot judge a value with a variable in it, so only the server refuses this.
        self.first.apply(server={"extraEnv": [{"name": "BLOOMSMITH_LOG", "value": "$(POD_NAME)=loud"}]})
        self.namespace.kubectl("delete", "pods", self.first.selector)
        for ordinal in range(3):
            pod = f"{self.first.name}-{ordinal}"
            eventually(lambda pod=pod: expect_in("not a log filter", self.namespace.kubectl("logs", pod)))
        self.first.apply(podAnnotations={"restarted": "twice"})
        self.first.helm("rollback", healthy, TIMEOUT)
        self.namespace.kubectl("delete", "pods", self.first.selector)
        self.first.settle(3)

    def replica_ids(self):
        return {it["id"] for it in json.loads(self.first.pod(0)("status", "--json"))["replicas"]}

    def expect_shrunk(self):
        # Helm has only now told Kubernetes, so this is the hook's work.
        replicas = json.loads(self.first.pod(0)("status", "--json"))["replicas"]
        leavers = tuple(f"{self.first.name}-{it}." for it in (3, 4))
        states = {it["state"] for it in replicas if it["address"].startswith(leavers)}
        expect(states - {"outside", "unreachable"}, set(), "the states of the replicas that left")
        self.first.settle(3)

    def reload(self, message, change):
        """Makes a change to a Secret, and waits until each replica has logged `message` for it."""
        pods = [it["metadata"]["name"] for it in self.first.pods()]

        def counts():
            return [self.namespace.kubectl("logs", it).count(message) for it in pods]

        wanted = [it + 1 for it in counts()]
        change()

        def check():
            # A change to a pod makes the kubelet look at its Secrets, which otherwise takes a minute.
            self.namespace.kubectl("annotate", "--overwrite", "pods", *pods, f"touched={time.time()}")
            expect(counts(), wanted, message)

        eventually(check)

    def expect_keys(self, release, keys):
        """Each replica has every key: at once with a majority's help, and soon on its own."""
        lines = "\n".join(["never added", *keys])
        for pod in map(release.pod, range(len(release.pods()))):

            def check(consistency, pod=pod):
                absent = pod("--consistency", consistency, "contains", FILTER, "--only=no", stdin=lines)
                expect(absent.splitlines()[:10], ["never added"], f"the absent keys at {consistency}")

            check("majority")
            eventually(lambda: check("local"), 60)

    def tell(self):
        print(f"{'':55}seconds  acknowledged  false negatives  errors  slowest round", flush=True)
        count = 0
        for step in [
            self.install,
            self.metrics,
            self.delete_each_pod,
            self.delete_each_pod_with_its_volume,
            self.rolling_upgrade,
            self.scale_to_five,
            self.scale_to_three,
            self.roll_back_to_five_on_old_volumes,
            self.roll_back_to_three,
            self.merge_into_a_second_release,
            self.rotate_the_replica_token_and_reissue_the_certificate,
            self.upgrade_and_roll_back_while_all_are_down,
        ]:
            print(f"{step.__name__.replace('_', ' '):55}", end="", flush=True)
            began = time.monotonic()
            step()
            load, keys = self.load, self.load.acknowledged[:]
            self.expect_keys(self.first, keys)
            figures = f"{len(keys) - count:14}{len(load.false_negatives):17}{len(load.errors):8}{load.slowest:13.1f} s"
            print(f"{time.monotonic() - began:7.0f}{figures}", flush=True)
            expect(load.false_negatives[:10], [], "false negatives")
            expect(load.errors[:10], [], "errors")
            expect(len(keys) > count or load.stopping.is_set(), True, "the client made progress")
            restarts = [it["status"]["containerStatuses"][0]["restartCount"] for it in self.first.pods()]
            expect(set(restarts), {0}, "the containers' restarts")
            count, load.slowest = len(keys), 0.0
        print(f"Passed, with {count} keys acknowledged and found on every replica.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", metavar="REPOSITORY:TAG", help="an image that the nodes have or can pull")
    namespace = Namespace(parser.parse_args().image)
    try:
        Story(namespace).tell()
    except (Failed, KeyboardInterrupt) as error:
        raise SystemExit(f"\nFAILED: {error}\nLook around, then: kubectl delete namespace {namespace.name}") from None
    namespace.kubectl("delete", "namespace", namespace.name)


if __name__ == "__main__":
    main()
