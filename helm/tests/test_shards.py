"""What the chart renders with shards. Needs helm and PyYAML, and no cluster."""

import json
import unittest

from tools import CHART

from test_render import OPTIONS, address, containers, of_kind, pods, render, server, variable

LIMITS = json.loads((CHART / "values.schema.json").read_text())["properties"]
MOST_SHARDS, MOST_REPLICAS = (LIMITS[it]["maximum"] for it in ["shards", "replicas"])
NAMES = ["r-bloomsmith", "r-bloomsmith-shard-1", "r-bloomsmith-shard-2"]
EVERYTHING = {**OPTIONS, "followers": [{"name": "a", "from": "b"}]}


def selects(selector, pod):
    """As Kubernetes reads a label selector."""
    labels = pod["metadata"]["labels"]

    def holds(key, operator, values):
        return {"In": True, "NotIn": False}[operator] == (labels.get(key) in values)

    expressions = selector.get("matchExpressions", [])
    return selector["matchLabels"].items() <= labels.items() and all(holds(**it) for it in expressions)


def templates(manifests, kind="StatefulSet"):
    return [it["spec"]["template"] for it in of_kind(manifests, kind)]


class Shards(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.one, cls.two, cls.three = (render(shards=it, **EVERYTHING) for it in (1, 2, 3))
        cls.replicas = templates(cls.three)
        cls.jobs = pods(cls.three)[3:] + templates(cls.three, "Deployment")
        cls.strangers = pods(render("other", shards=2))

    def selected(self, selector):
        return [it for it in self.replicas + self.jobs + self.strangers if selects(selector, it)]

    def test_one_shard_is_the_same_as_no_such_value(self):
        self.assertEqual(render(shards=None, **EVERYTHING), self.one)
        self.assertNotIn("shard", json.dumps(pods(self.one)))

    def test_the_first_shard_keeps_what_cannot_change(self):
        def fixed(manifests):
            spec = manifests["StatefulSet", NAMES[0]]["spec"]
            selectors = [it["spec"]["selector"] for it in of_kind(manifests, "Deployment")]
            return {**spec, "template": spec["template"]["spec"]["volumes"]}, selectors

        self.assertEqual(fixed(self.three), fixed(self.one))

    def test_every_replica_has_the_same_list_and_the_replicas_token(self):
        for replicas in 1, 3:
            groups = [",".join(address(it, name) for it in range(replicas)) for name in NAMES]
            manifests = render(shards=3, replicas=replicas)
            for name in NAMES:
                spec = manifests["StatefulSet", name]["spec"]
                self.assertEqual((spec["replicas"], spec["serviceName"]), (replicas, "r-bloomsmith-headless"))
                args = containers(spec["template"])[0]["args"]
                lists = [it for it in args if it.startswith(("--shards=", "--replicas="))]
                self.assertEqual(lists, ["--shards=" + ";".join(groups)])
                self.assertIn("--replica-token-file=/etc/bloomsmith/replica-token", args)

    def test_a_shard_selects_only_its_own_pods(self):
        for name, pod in zip(NAMES, self.replicas, strict=True):
            (apart,) = pod["spec"]["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
            (spread,) = pod["spec"]["topologySpreadConstraints"]
            selectors = [self.three[kind, name]["spec"]["selector"] for kind in ["StatefulSet", "PodDisruptionBudget"]]
            for selector in [*selectors, apart["podAffinityTerm"]["labelSelector"], spread["labelSelector"]]:
                self.assertEqual(self.selected(selector), [pod])

    def test_the_services_and_the_policy_cover_all_shards_and_pods_that_are_yet_to_restart(self):
        policy = self.three["NetworkPolicy", NAMES[0]]["spec"]
        services = [{"matchLabels": it["spec"]["selector"]} for it in of_kind(self.three, "Service")]
        self.assertEqual(len(services), 2)
        for selector in [*services, policy["podSelector"]]:
            self.assertEqual(self.selected(selector), self.replicas)
            self.assertTrue(selects(selector, templates(self.one)[0]))
        self.assertEqual(self.selected(policy["ingress"][0]["from"][0]["podSelector"]), self.replicas + self.jobs)

    def test_filters_are_created_only_once_no_replica_has_a_shorter_list(self):
        jobs = {it["metadata"]["name"].split("-")[2]: it["spec"]["template"] for it in of_kind(self.three, "Job")}
        self.assertEqual({name for name, pod in jobs.items() if "affinity" in pod["spec"]}, {"init", "wait"})
        longer = templates(render(shards=MOST_SHARDS, replicas=1))
        for pod in jobs["init"], jobs["wait"]:
            (term,) = pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
            shorter = templates(self.one) + templates(self.two)
            everyone = shorter + self.replicas + longer + self.jobs + self.strangers
            self.assertEqual([it for it in everyone if selects(term["labelSelector"], it)], shorter)
        asked = [variable(it, "BLOOMSMITH_SERVER")["value"].split(",") for it in containers(jobs["wait"])]
        self.assertEqual(asked, [[address(it, name) for it in range(3)] for name in NAMES])

    def test_a_scale_down_takes_replicas_out_of_every_shard(self):
        (shrink,) = containers(self.three["Job", "r-bloomsmith-shrink"]["spec"]["template"])
        self.assertEqual(shrink["args"][1:], [address(it, name) for name in NAMES for it in range(3, 9)])

    def test_adding_a_shard_counts_as_a_change_besides_a_scale_down(self):
        settings = [it["StatefulSet", NAMES[0]]["metadata"]["annotations"] for it in (self.one, self.two, self.three)]
        self.assertEqual(len({it["bloomsmith/settings"] for it in settings}), 3)

    def test_helm_test_asks_every_replica_of_every_shard_for_many_keys(self):
        steps = {only["name"]: only for (only,) in map(containers, of_kind(self.three, "Pod"))}
        finds = [steps[f"find-on-{it}"] for it in range(1, 9)]
        called = [variable(it, "BLOOMSMITH_SERVER")["value"] for it in [steps["add"], *finds]]
        self.assertEqual(called, [address(it, name) for name in NAMES for it in range(3)])
        keys = steps["add"]["args"][2:]
        self.assertGreater(len(set(keys)), 60)
        for find in finds:
            self.assertEqual(find["args"][3:], keys)

    def test_the_most_shards_of_the_longest_names_fit_and_stay_apart(self):
        names = []
        for end in "ab":
            manifests = render("r" * 52 + end, shards=MOST_SHARDS, replicas=1)
            names += [it["metadata"]["name"] for it in of_kind(manifests, "StatefulSet")]
        self.assertEqual(len(set(names)), 2 * MOST_SHARDS)
        self.assertLessEqual(max(map(len, names)), 52)
        (listed,) = [it for it in server(manifests)["args"] if it.startswith("--shards=")]
        # Linux's limit on one argument.
        self.assertLess(len(listed.replace("$(POD_NAMESPACE)", "n" * 63)) * MOST_REPLICAS, 128 << 10)
