#!/usr/bin/env python3
"""Runs a story of shards under load, in a new namespace of the current kubectl context.

Needs what cluster.py needs, with room for nine pods of 1 GiB.
"""

import json
import re

from cluster import FILTER, SPEC, Story, argument_parser, tell_in_a_new_namespace
from day_two import SMALL
from kube import TIMEOUT, Release, client_pod
from tools import eventually, expect, expect_in

# Declared by the upgrade that adds a shard.
WIDER = "wider"


class ShardsStory(Story):
    # Up to nine replicas and two clients share what may be one small node.
    pauses = (0.25, 4)

    def __init__(self, namespace):
        super().__init__(namespace)
        self.first.values["jobs"] = {"resources": {"requests": {"cpu": "100m"}}}

    def add_a_shard(self):
        shards = self.first.values.get("shards", 1)
        declared = {"filters": [{"name": WIDER, **SPEC}], "templates": [{"prefix": "new:", "capacity": 1000}]}
        # Without --wait, so that only the chart keeps the filter from being created too early.
        self.first.apply(shards=shards + 1, **declared)
        self.first.settle(3)
        self.start_load(WIDER)
        eventually(lambda: self.first.pod(0)("add", "new:a", stdin="\n".join(map(str, range(200)))), 60)
        for name, parts in [(FILTER, shards), (WIDER, shards + 1), ("new:a", shards + 1)]:
            self.expect_parts(name, parts)

    def helm_test(self):
        self.first.helm("test")

    def refuse_fewer_shards(self):
        revision = self.first.revision()
        expect_in("shards cannot be lowered", self.first.refused(shards=self.first.values["shards"] - 1))
        expect(self.first.revision(), revision, "the revision")

    def expect_parts(self, name, parts):
        """The replicas of the first `parts` shards hold keys of the filter, and no others."""
        series = re.compile(rf'^bloomsmith_filter_keys{{filter="{name}".*}} [1-9]', re.MULTILINE)
        replicas = range(self.first.values.get("replicas", 3))
        wanted = {f"{self.first.stateful_set(shard)}-{it}" for shard in range(parts) for it in replicas}

        def holders():
            return {it for it in self.first.pod_names() if series.search(self.first.scrape(it))}

        eventually(lambda: expect(holders(), wanted, f"the pods with keys of {name}"), 60)


class ThirdShard(ShardsStory):
    def install_two_shards_of_three(self):
        self.first.values["shards"] = 2
        self.install()
        self.expect_parts(FILTER, 2)

    def delete_the_writer_of_each_shard(self):
        replicas = json.loads(self.first.pod(0)("status", "--json"))["replicas"]
        writers = [it["address"].partition(".")[0] for it in replicas if it["leader"]]
        expect(len(writers), 2, "the number of writers")
        for pod in writers:
            self.namespace.kubectl("delete", "pod", pod)
            self.first.settle(3)

    def steps(self):
        return [
            self.install_two_shards_of_three,
            self.delete_the_writer_of_each_shard,
            self.rolling_upgrade,
            self.add_a_shard,
            self.refuse_fewer_shards,
            self.helm_test,
        ]


class FirstShard(ShardsStory):
    def install_without_shards(self):
        self.install()
        self.unsharded = self.first.revision()

    def add_a_shard(self):
        before = self.replica_ids()
        super().add_a_shard()
        expect(before - self.replica_ids(), set(), "disks that were lost")
        expect(self.first.secrets() == self.secrets, True, "the Secrets are kept")

    def roll_back_by_mistake_and_upgrade_again(self):
        """A rollback runs no check, and deletes the second shard's pods."""
        for load in self.loads:
            load.stop()
        self.first.helm("rollback", self.unsharded, TIMEOUT)
        pod = f"{self.first.name}-2"
        eventually(lambda: expect_in("a --shards that lists them all", self.namespace.kubectl("logs", pod)))
        # By now only the claims tell of that shard.
        self.refuse_fewer_shards()
        self.first.apply("--no-hooks")
        self.namespace.kubectl("delete", "pod", pod)
        self.first.settle(3)

    def steps(self):
        return [
            self.install_without_shards,
            self.add_a_shard,
            self.refuse_fewer_shards,
            self.roll_back_by_mistake_and_upgrade_again,
        ]


class DayTwo(ShardsStory):
    def install_two_shards_of_one(self):
        filters = [{"name": it, **SPEC} for it in (FILTER, "source", "followed")]
        backup = {"enabled": True, "schedule": "0 0 29 2 *", "resources": SMALL}
        self.first.apply("--wait", shards=2, replicas=1, resources=SMALL, filters=filters, backup=backup)
        self.client = client_pod(self.namespace, "client", [f"{self.first.name}-{it}" for it in ["read", "write"]])
        # A lone replica's restart is an outage, so the client stops before the next step.
        self.load = eventually(lambda: self.start_load(FILTER), 60)
        self.expect_parts(FILTER, 2)
        self.first.helm("test")
        self.load.stop()

    def scale_each_shard_to_three(self):
        self.first.apply("--wait", replicas=3)
        self.first.settle(3)
        self.expect_parts(FILTER, 2)

    def follow_a_filter(self):
        self.first.apply("--wait", followers=[{"name": "followed", "from": "source"}])
        source = self.start_load("source")
        eventually(lambda: expect(len(source.acknowledged) > 1000, True, "the client made progress"))
        keys = source.acknowledged[:]
        eventually(lambda: self.expect_keys(self.first, keys, "followed"))

    def delete_a_pod_with_its_volume(self):
        before, pod = self.replica_ids(), f"{self.first.stateful_set(1)}-0"
        self.namespace.kubectl("delete", f"pvc/data-{pod}", f"pod/{pod}")
        self.first.settle(3)
        expect(len(before - self.replica_ids()), 1, "disks that were replaced")

    def scale_each_shard_to_four_and_back(self):
        for replicas in 4, 3:
            self.first.apply("--wait", replicas=replicas)
            self.first.settle(replicas)

    def back_up_and_restore_into_a_second_release(self):
        saved = {it.name: it.acknowledged[:] for it in self.loads}
        self.namespace.kubectl("create", "job", "backup", f"--from=cronjob/{self.first.name}-backup")
        self.namespace.kubectl("wait", "--for=condition=Complete", "job/backup", TIMEOUT)
        second, store = Release(self.namespace, "second"), {"existingClaim": f"{self.first.name}-backups"}
        second.values |= {"shards": 2, "replicas": 1, "resources": SMALL, "backup": {"volume": store}}
        second.apply("--wait", "--wait-for-jobs", restore={"from": f"{self.namespace.name}/{self.first.name}"})
        for name, keys in saved.items():
            self.expect_keys(second, keys, name)

    def steps(self):
        return [
            self.install_two_shards_of_one,
            self.scale_each_shard_to_three,
            self.metrics,
            self.follow_a_filter,
            self.delete_a_pod_with_its_volume,
            self.scale_each_shard_to_four_and_back,
            self.back_up_and_restore_into_a_second_release,
        ]


def main():
    stories = {"third-shard": ThirdShard, "first-shard": FirstShard, "day-two": DayTwo}
    parser = argument_parser(__doc__)
    parser.add_argument("story", choices=stories)
    args = parser.parse_args()
    tell_in_a_new_namespace(stories[args.story], args.image)


if __name__ == "__main__":
    main()
