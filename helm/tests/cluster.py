#!/usr/bin/env python3
"""Installs the chart in a new namespace of the current kubectl context, and disrupts it under load.

Needs kubectl, helm and promtool, a default storage class, and room for eight pods of 1 GiB.
day_two.py has the stories of failed upgrades and of backups, and shards.py those of shards.
"""

import argparse
import base64
import json
import secrets
import shlex
import time
from collections import Counter
from functools import partial

from kube import TIMEOUT, Cli, Namespace, Release, client_pod
from load import PAUSE_SECONDS, Load
from tools import Failed, check_metrics, eventually, expect, expect_in, run

FILTER = "load"
# At this rate no key of the test is ever a false positive.
SPEC = {"capacity": 2_000_000, "fpRate": 1e-12}


class Story:
    pauses = PAUSE_SECONDS

    def __init__(self, namespace):
        self.namespace, self.first, self.loads = namespace, Release(namespace, "first"), []

    def install(self):
        notes = self.first.apply("--wait")
        self.first.settle(3)
        pasted = [run(*shlex.split(it)) for it in notes.splitlines() if it.startswith("  kubectl ")]
        expect("maybe\talice\nno\tbob\n" in pasted, True, f"the commands of the notes work: {pasted}")
        status = json.loads(self.first.pod(0)("status", "--json"))
        expect(status["memory_limit_bytes"], 2**29, "the budget under a limit of 1 GiB")

        self.first.pod(0)("create", FILTER, f"--capacity={SPEC['capacity']}", f"--fp-rate={SPEC['fpRate']}")
        self.client = client_pod(self.namespace, "client", [f"{self.first.name}-{it}" for it in ["read", "write"]])
        self.load = self.start_load(FILTER)
        self.first.helm("test", "--logs")
        self.secrets = self.first.secrets()

    def metrics(self):
        self.first.pod(0)("template", "set", "tenant:", "--capacity=9", "--max-filters=9")
        is_sharded = self.first.values.get("shards", 1) > 1
        for pod in self.first.pod_names():
            eventually(lambda pod=pod: check_metrics(self.first.scrape(pod), is_sharded))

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

    def start_load(self, name):
        writer, reader = (self.client(self.first, it) for it in ["write", "read"])
        self.loads.append(Load(writer, reader, name, self.pauses))
        return self.loads[-1]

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
        pods = self.first.pod_names()

        def counts():
            return [self.namespace.kubectl("logs", it).count(message) for it in pods]

        wanted = [it + 1 for it in counts()]
        change()

        def check():
            # A change to a pod makes the kubelet look at its Secrets, which otherwise takes a minute.
            self.namespace.kubectl("annotate", "--overwrite", "pods", *pods, f"touched={time.time()}")
            expect(counts(), wanted, message)

        eventually(check)

    def expect_keys(self, release, keys, name=FILTER):
        """Each replica has every key: at once with a majority's help, and soon on its own."""
        lines = "\n".join(["never added", *keys])
        for pod in [Cli(release.namespace, it) for it in release.pod_names()]:

            def check(consistency, pod=pod):
                absent = pod("--consistency", consistency, "contains", name, "--only=no", stdin=lines)
                expect(absent.splitlines()[:10], ["never added"], f"the absent keys at {consistency}")

            check("majority")
            eventually(lambda: check("local"), 60)

    def steps(self):
        return [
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
        ]

    def tell(self):
        print(f"{'':55}seconds  acknowledged  false negatives  errors  slowest round", flush=True)
        counts, error_count = Counter(), 0
        for step in self.steps():
            print(f"{step.__name__.replace('_', ' '):55}", end="", flush=True)
            began = time.monotonic()
            step()
            before, counts = counts, Counter({it: len(it.acknowledged) for it in self.loads})
            for load, count in counts.items():
                self.expect_keys(self.first, load.acknowledged[:count], load.name)
            false_negatives = [it for load in self.loads for it in load.false_negatives]
            errors = [it for load in self.loads for it in load.take_errors()]
            slowest = max(it.slowest for it in self.loads)
            figures = f"{(counts - before).total():14}{len(false_negatives):17}{len(errors):8}{slowest:13.1f} s"
            print(f"{time.monotonic() - began:7.0f}{figures}", *errors[:10], sep="\n", flush=True)
            error_count += len(errors)
            expect(false_negatives[:10], [], "false negatives")
            for load in self.loads:
                expect(counts[load] > before[load] or load.stopping.is_set(), True, "the client made progress")
                load.slowest = 0.0
            restarts = [it["status"]["containerStatuses"][0]["restartCount"] for it in self.first.pods()]
            expect(set(restarts), {0}, "the containers' restarts")
        # Only now, so that a node that was too busy for a moment does not cost the later steps' figures.
        expect(error_count, 0, "errors")
        print(f"Passed, with {counts.total()} keys acknowledged and found on every replica.")


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("image", metavar="REPOSITORY:TAG", help="an image that the nodes have or can pull")
    return parser


def tell_in_a_new_namespace(story, image):
    namespace = Namespace(image)
    try:
        story(namespace).tell()
    except (Failed, KeyboardInterrupt) as error:
        raise SystemExit(f"\nFAILED: {error}\nLook around, then: kubectl delete namespace {namespace.name}") from None
    namespace.kubectl("delete", "namespace", namespace.name)


if __name__ == "__main__":
    tell_in_a_new_namespace(Story, argument_parser(__doc__).parse_args().image)
