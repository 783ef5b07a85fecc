"""What the chart renders. Needs helm, promtool, openssl and PyYAML, and no cluster."""

import base64
import json
import math
import tempfile
import unittest

import yaml
from tools import CHART, Failed, dashboard, run

ROLES = ["read", "write", "admin", "replica"]
# With these nothing is generated, which is also much quicker.
SUPPLIED = {
    "auth": {"existingSecrets": {role: f"my-{role}" for role in ROLES}},
    "tls": {"existingSecret": "my-tls"},
}
GENERATED = {"auth": {}, "tls": {}}
OPTIONS = {
    "filters": [{"name": "seen", "capacity": 100, "protect": True}],
    "templates": [{"prefix": "tenant:", "capacity": 100}],
    "networkPolicy": {"enabled": True},
    "monitoring": {it: {"enabled": True} for it in ["serviceMonitor", "rules", "dashboard"]},
}


def render(release="r", namespace="ns", **values):
    """The manifests by kind and name."""
    values = {"image": {"repository": "image"}, **SUPPLIED, **values}
    command = ["helm", "template", release, CHART, "--namespace", namespace, "--values", "-"]
    manifests = filter(None, yaml.safe_load_all(run(*command, stdin=json.dumps(values))))
    return {(it["kind"], it["metadata"]["name"]): it for it in manifests}


def of_kind(manifests, kind):
    return [it for (its_kind, _), it in manifests.items() if its_kind == kind]


def pods(manifests):
    owners = of_kind(manifests, "StatefulSet") + of_kind(manifests, "Job")
    return [it["spec"]["template"] for it in owners] + of_kind(manifests, "Pod")


def containers(pod):
    return pod["spec"].get("initContainers", []) + pod["spec"]["containers"]


def server(manifests):
    return containers(pods(manifests)[0])[0]


def variable(container, name):
    return next(it for it in container["env"] if it["name"] == name)


def address(ordinal, stateful_set="r-bloomsmith"):
    return f"{stateful_set}-{ordinal}.r-bloomsmith-headless.$(POD_NAMESPACE).svc.cluster.local:50051"


class Followers(unittest.TestCase):
    def test_each_has_a_pod_an_allowed_peer_and_an_alert(self):
        far = {"name": 'a"$b', "peer": "w:1,w:2", "stack": True, "peerTokenSecret": "t", "peerCaSecret": "c"}
        near = {"name": "all", "from": "part", "maxLagSeconds": 60}
        manifests = render(followers=[far, near], monitoring={"rules": {"enabled": True}})
        first, second = of_kind(manifests, "Deployment")
        self.assertNotEqual(first["spec"]["selector"], second["spec"]["selector"])
        pod = first["spec"]["template"]
        self.assertLessEqual(first["spec"]["selector"]["matchLabels"].items(), pod["metadata"]["labels"].items())
        self.assertEqual(
            " ".join(containers(pod)[0]["args"]),
            'merge --follow --from=a"$$b --peer=w:1,w:2 --stack --peer-token-file=/etc/bloomsmith-peer/token '
            '--peer-tls-ca=/etc/bloomsmith-peer/ca.crt -- a"$$b',
        )
        self.assertEqual([it["secret"]["name"] for it in pod["spec"]["volumes"][-1]["projected"]["sources"]], ["t", "c"])
        self.assertEqual([it for it in server(manifests)["args"] if "allow-peer" in it], ["--allow-peer=w:1,w:2"])

        rules = of_kind(manifests, "PrometheusRule")[0]["spec"]
        run("promtool", "check", "rules", "/dev/stdin", stdin=json.dumps(rules))
        far_rule, near_rule = (group["rules"][0]["expr"] for group in rules["groups"][-2:])
        self.assertEqual(far_rule.count(r'filter="a\"$b", source="a\"$b", peer="w:1,w:2"'), 2)
        self.assertIn("> 60", near_rule)


class Values(unittest.TestCase):
    def test_mistakes_are_named(self):
        for values, cause in [
            ({"image": {}}, "set image.repository"),
            ({"replicas": 0}, "replicas"),
            ({"shards": 0}, "shards"),
            ({"shards": 65}, "shards"),
            ({"replicaCount": 5}, "replicaCount"),
            ({"image": {"repository": "image", "tag": 1.10}}, "tag"),
            ({"filters": [{"name": "a b", "capacity": 1}]}, "name"),
            ({"filters": [{"name": "a"}]}, "capacity"),
            ({"filters": [{"name": "a", "capacity": 1, "fpRate": 1}]}, "fpRate"),
            ({"filters": [{"name": "a", "capacity": 1, "seed": 2**53 + 1}]}, "seed"),
            ({"filters": [{"name": "a", "capacity": it} for it in (1, 2)]}, "declared twice"),
            ({"followers": [{"name": "a"}]}, "peer"),
            ({"followers": [{"name": "a", "peer": "west"}]}, "peer"),
            ({"followers": [{"name": "a", "peer": "w:1,w:99999"}]}, "over 65535"),
            ({"followers": [{"name": "a", "from": "a"}]}, "follow itself"),
            ({"followers": [{"name": "a", "from": "b", "stack": it} for it in (True, False)]}, "twice"),
            ({"templates": [{"capacity": 1}]}, "prefix"),
            ({"templates": [{"prefix": "a:*", "capacity": 1}]}, "not a pattern"),
            ({"templates": [{"prefix": "a", "capacity": "1MB"}]}, 'template "a": capacity must'),
            ({"templates": [{"prefix": "a", "capacity": 1, "maxFilters": 0}]}, "maxFilters must"),
            ({"templates": [{"prefix": "a", "capacity": 1, "maxTotalBytes": "0MiB"}]}, "maxTotalBytes"),
            ({"templates": [{"prefix": "", "capacity": it} for it in (1, 2)]}, "declared twice"),
            ({"auth": {"enabled": False, "existingSecrets": {"scoped": "a"}}}, "needs auth.enabled"),
            ({"server": {"maxMemory": "lots"}}, "maxMemory"),
            ({"server": {"allowPeers": ["https://a"]}}, "allowPeers"),
            ({"server": {"allowPeers": ["a:70000"]}}, "allowPeers"),
            ({"server": {"extraEnv": [{"name": "BLOOMSMITH_MAX_STREAMS", "value": "0"}]}}, "extraEnv"),
            ({"updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}}, "maxUnavailable"),
            ({"backup": {"keep": 0}}, "keep"),
            ({"backup": {"enabled": True}, "restore": {"from": "ns/r-bloomsmith"}}, "backup.enabled=false"),
            ({"secrets": {"copies": [{"namespace": "a", "role": "read"}]}}, "Set tls.ca"),
            ({"tls": {"existingSecret": "a", "certManager": {"issuerRef": {"name": "b"}}}}, "only one"),
        ]:
            with self.subTest(values), self.assertRaisesRegex(Failed, cause):
                render(**values)

    def test_a_filter_that_create_would_refuse_is_refused(self):
        guava = {"capacity": 9, "scheme": "guava", "funnel": "long"}
        for fields, cause in [
            ({"capacity": "1MB"}, "capacity must"),
            ({"capacity": "1.000"}, "capacity must"),
            ({"capacity": 0}, "capacity must"),
            ({"capacity": 9, "fpRate": 1e-16}, "fpRate must"),
            ({"capacity": 9, "seed": str(2**64)}, "seed must"),
            ({"capacity": 9, "window": "500ms"}, "window must"),
            ({"capacity": 9, "window": "11y"}, "window must"),
            ({"capacity": 9, "window": "2 fortnights"}, "window must"),
            ({"capacity": 9, "window": "30M"}, "window"),
            ({"capacity": 9, "ttl": "500ms"}, "ttl must"),
            ({"capacity": 9, "idleTtl": "101y"}, "idleTtl must"),
            ({"capacity": 9, "maxBytes": 512}, "maxBytes"),
            ({"capacity": 9, "protect": "no"}, "protect"),
            ({"capacity": 9, "funnel": "int"}, "needs a funnel"),
            ({"bits": 9, "hashes": 65}, "hashes may"),
            ({"bits": 9, "hashes": 1, "fpRate": 0.1}, "give either"),
            ({**guava, "window": "1h"}, "cannot grow"),
            ({**guava, "seed": 1}, "no seed"),
            ({**guava, "keyType": "bytes"}, "needs keyType int64"),
        ]:
            with self.subTest(fields), self.assertRaisesRegex(Failed, cause):
                render(filters=[{"name": "a", **fields}])
        sound = [guava, {"capacity": "1.5M", "window": "1h 30m"}, {"capacity": "1_000", "window": "10y", "seed": 7}]
        manifests = render(filters=[{"name": f"f{n}", **it} for n, it in enumerate(sound)])
        self.assertEqual(len(containers(manifests["Job", "r-bloomsmith-filters"]["spec"]["template"])), 3)

    def test_a_guava_filter_may_be_as_large_as_guava_allows(self):
        most = 2**37 - 64
        sizes = [("bits", most, {"hashes": 1})]
        for rate in [0.9, 0.5, 0.01, 1e-15]:
            sizes.append(("capacity", int((most + 1) * math.log(2) ** 2 / -math.log(rate)), {"fpRate": rate}))
        for field, largest, rest in sizes:
            with self.subTest(rest):
                guava = {"name": "a", "scheme": "guava", "funnel": "long", **rest}
                render(filters=[{**guava, field: largest}, {"name": "native", **rest, field: largest + 1}])
                with self.assertRaisesRegex(Failed, "Guava holds at most"):
                    render(filters=[{**guava, field: largest + 1}])
        with self.assertRaisesRegex(Failed, "Guava holds at most"):
            render(filters=[{"name": "a", "scheme": "guava-mitz32", "funnel": "long", "capacity": "15G"}])

    def test_a_log_filter_that_the_server_would_refuse_is_refused(self):
        def with_log(**source):
            return render(server={"extraEnv": [{"name": "BLOOMSMITH_LOG", **source}]})

        for value in ["=!=", "a=loud", "warning", "info, a=debug", "a=b=c", "[call", "[{}]", "[{a=(}]", "a=6"]:
            with self.subTest(value), self.assertRaisesRegex(Failed, "not a log filter"):
                with_log(value=value)
        for value in ["", "DEBUG", "openraft", "info,,h2::codec=5,a=", "[call]=off,a[b{c=d.*}]=Trace", "$(LEVEL)"]:
            with_log(value=value)
        with_log(valueFrom={"configMapKeyRef": {"name": "a", "key": "b"}})

    def test_extras_arrive_and_stay_text(self):
        text, extra = {"note": "{{ x }}: #"}, {"name": "extra"}
        marks = {"labels": {"team": "true"}, "annotations": text}
        thing = {"kind": "ConfigMap", "metadata": extra, "data": text}
        lists = {f"extra{it}": [extra] for it in ["Volumes", "VolumeMounts", "Containers", "InitContainers"]}
        strategy = {"type": "OnDelete"}
        lists["extraObjects"] = [thing]
        manifests = render(**GENERATED, storage=marks, secrets=marks, updateStrategy=strategy, **lists)
        spec = manifests["StatefulSet", "r-bloomsmith"]["spec"]
        pod = spec["template"]["spec"]
        for items in [pod["volumes"], pod["containers"], pod["initContainers"], pod["containers"][0]["volumeMounts"]]:
            self.assertEqual(items[-1], extra)
        for marked in [spec["volumeClaimTemplates"][0], manifests["Secret", "r-bloomsmith-read"]]:
            for field, wanted in marks.items():
                self.assertLessEqual(wanted.items(), marked["metadata"][field].items())
        self.assertEqual(manifests["ConfigMap", "extra"], thing)
        self.assertEqual(spec["updateStrategy"], strategy)

    def test_filters_stay_text_and_numbers_stay_exact(self):
        filters = [
            {"name": "-\"a'#{{b}}\\:$(POD_NAME)$$", "capacity": 10**12, "fpRate": 1e-7},
            {"name": "true", "bits": "1e9", "hashes": 7, "seed": str(2**64 - 1), "keyType": "int64"},
        ]
        job = render(filters=filters)["Job", "r-bloomsmith-filters"]
        self.assertEqual(
            [it["args"] for it in job["spec"]["template"]["spec"]["containers"]],
            [
                ["create", "--capacity=1000000000000", "--fp-rate=1e-07", "--",
                 "-\"a'#{{b}}\\:$$(POD_NAME)$$$$"],
                ["create", "--bits=1e9", "--hashes=7", "--key-type=int64",
                 "--seed=18446744073709551615", "--", "true"],
            ],
        )

    def test_a_prefix_stays_text(self):
        template = {"prefix": "-\"a'#{{b}}$(POD_NAME)", "capacity": 9, "maxTotalBytes": 10**10, "protect": False}
        (only,) = containers(render(templates=[template])["Job", "r-bloomsmith-templates"]["spec"]["template"])
        wanted = ["template", "set", "--capacity=9", "--max-total-bytes=10000000000", "--", "-\"a'#{{b}}$$(POD_NAME)"]
        self.assertEqual(only["args"], wanted)

    def test_server_settings_reach_the_server(self):
        settings = {"maxMemory": 6_000_000_000, "allowPeers": ["[::1]:1"], "listenHost": "[::]"}
        wanted = {"--max-memory=6000000000", "--allow-peer=[::1]:1", "--listen=[::]:50051"}
        self.assertLessEqual(wanted, set(server(render(server=settings))["args"]))

    def test_names_that_look_like_other_types_stay_text(self):
        for manifest in render("true", "123", **OPTIONS).values():
            self.assertEqual(manifest["metadata"]["namespace"], "123")
            self.assertEqual(manifest["metadata"]["labels"]["app.kubernetes.io/instance"], "true")

    def test_long_release_names_fit_and_stay_apart(self):
        one, other = (render("r" * 52 + end, **OPTIONS) for end in "ab")
        self.assertEqual(one.keys() & other.keys(), set())
        self.assertLessEqual(max(len(name) for kind, name in one if kind != "Pod"), 63)
        self.assertLessEqual(len(of_kind(one, "StatefulSet")[0]["metadata"]["name"]), 52)


class Credentials(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.manifests = render(**GENERATED)

    def secret(self, suffix):
        data = self.manifests["Secret", f"r-bloomsmith-{suffix}"]["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def test_a_role_has_its_own_token_and_the_authority_and_no_more(self):
        secrets = [self.secret(role) for role in ROLES]
        self.assertEqual(len({it["token"] for it in secrets}), len(ROLES))
        for secret in secrets:
            self.assertEqual(secret.keys(), {"token", "ca.crt"})
            self.assertEqual(secret["ca.crt"], self.secret("tls")["ca.crt"])

    def test_the_certificate_covers_the_service_any_pod_and_a_forwarded_port(self):
        with tempfile.NamedTemporaryFile("w") as authority:
            print(self.secret("read")["ca.crt"], file=authority, flush=True)

            def verify(*name):
                certificate = self.secret("tls")["tls.crt"]
                run("openssl", "verify", "-CAfile", authority.name, *name, stdin=certificate)

            of_pods = [f"r-bloomsmith-{it}.r-bloomsmith-headless.ns.svc.cluster.local" for it in ["8", "shard-1-0"]]
            for host in ["r-bloomsmith", "r-bloomsmith.ns.svc", *of_pods, "localhost"]:
                verify("-verify_hostname", host)
            verify("-verify_ip", "127.0.0.1")
            with self.assertRaises(Failed):
                verify("-verify_hostname", "r-bloomsmith.other.svc")

    def test_clients_get_the_authority_of_cert_manager(self):
        tls = {"certManager": {"issuerRef": {"name": "ca"}}, "ca": self.secret("read")["ca.crt"]}
        copies = [{"namespace": "shop", "role": "write", "name": "copy"}]
        manifests = render(auth={}, tls=tls, secrets={"copies": copies})
        copy = manifests["Secret", "copy"]
        self.assertEqual(copy["metadata"]["namespace"], "shop")
        self.assertEqual(copy["data"], manifests["Secret", "r-bloomsmith-write"]["data"])
        self.assertEqual(base64.b64decode(copy["data"]["ca.crt"]).decode(), tls["ca"])

    def test_no_client_secret_is_made_without_the_authority(self):
        all_but_one = {"existingSecrets": {**SUPPLIED["auth"]["existingSecrets"], "write": ""}}
        for tls in [SUPPLIED["tls"], {"certManager": {"issuerRef": {"name": "ca"}}}]:
            for auth in [{}, all_but_one]:
                with self.subTest(tls=tls, auth=auth), self.assertRaisesRegex(Failed, "need ca.crt.*Set tls.ca"):
                    render(auth=auth, tls=tls)
            self.assertEqual(of_kind(render(auth={"enabled": False}, tls=tls), "Secret"), [])

    def test_jobs_get_no_server_key_and_no_replica_token(self):
        for pod in pods(render(**OPTIONS))[1:]:
            (volume,) = pod["spec"]["volumes"]
            items = [it for source in volume["projected"]["sources"] for it in source["secret"]["items"]]
            self.assertEqual({it["path"] for it in items}, {"ca.crt", "admin-token"})

    def test_scoped_tokens_reach_the_replicas_alone(self):
        auth = {"existingSecrets": {**SUPPLIED["auth"]["existingSecrets"], "scoped": "tenants"}}
        manifests = render(auth=auth, **OPTIONS)
        replica, *jobs = pods(manifests)
        secret = {"name": "tenants", "optional": False, "items": [{"key": "token", "path": "scoped-token"}]}
        self.assertIn({"secret": secret}, replica["spec"]["volumes"][0]["projected"]["sources"])
        self.assertIn("--scoped-token-file=/etc/bloomsmith/scoped-token", server(manifests)["args"])
        self.assertNotIn("scoped", json.dumps([jobs, pods(render())]))

    def test_the_routes_for_gitops_render_the_same_each_time(self):
        for tls in [SUPPLIED["tls"], {"certManager": {"issuerRef": {"name": "ca"}}}]:
            manifests = render(tls=tls, **OPTIONS)
            self.assertEqual(of_kind(manifests, "Secret"), [])
            self.assertEqual(manifests, render(tls=tls, **OPTIONS))
        mounted = pods(manifests)[0]["spec"]["volumes"][0]["projected"]["sources"]
        issued = manifests["Certificate", "r-bloomsmith"]["spec"]["secretName"]
        self.assertEqual([it["secret"]["name"] for it in mounted], [issued] + [f"my-{it}" for it in ROLES])

    def test_each_protection_is_waived_only_by_name(self):
        off = {"enabled": False}
        for values, waivers in [
            ({}, []),
            ({"tls": off}, ["--allow-plaintext"]),
            ({"auth": off}, ["--allow-anonymous"]),
            ({"tls": off, "auth": off}, ["--allow-plaintext", "--allow-anonymous"]),
        ]:
            args = server(render(**values))["args"]
            self.assertEqual([it for it in args if it.startswith("--allow")], waivers)


class Workloads(unittest.TestCase):
    def test_every_pod_is_restricted(self):
        for pod in pods(render(**OPTIONS)):
            self.assertIs(pod["spec"]["automountServiceAccountToken"], False)
            self.assertIs(pod["spec"]["securityContext"]["runAsNonRoot"], True)
            self.assertEqual(pod["spec"]["securityContext"]["seccompProfile"]["type"], "RuntimeDefault")
            for container in containers(pod):
                self.assertIs(container["securityContext"]["allowPrivilegeEscalation"], False)
                self.assertEqual(container["securityContext"]["capabilities"], {"drop": ["ALL"]})

    def test_services_and_the_budget_select_replicas_only(self):
        stray = {"podLabels": {"app.kubernetes.io/component": "stray"}}
        manifests = render(**OPTIONS, **stray, jobs=stray)
        selectors = [it["spec"]["selector"] for it in of_kind(manifests, "Service")]
        selectors.append(of_kind(manifests, "PodDisruptionBudget")[0]["spec"]["selector"]["matchLabels"])
        for selector in selectors:
            selected = [selector.items() <= it["metadata"]["labels"].items() for it in pods(manifests)]
            self.assertEqual(selected, [True] + [False] * (len(selected) - 1))

    def test_what_cannot_change_names_no_version(self):
        spec = render()["StatefulSet", "r-bloomsmith"]["spec"]
        version = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]
        self.assertNotIn(version, json.dumps([spec["selector"], spec["volumeClaimTemplates"]]))

    def test_the_spread_by_host_needs_no_zone_label(self):
        host, zone = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
        for zones, keys in [("ScheduleAnyway", [host]), ("DoNotSchedule", [host, zone])]:
            pod = pods(render(spread={"zones": zones}))[0]["spec"]
            self.assertEqual([it["topologyKey"] for it in pod["topologySpreadConstraints"]], keys)
            self.assertEqual(zone in json.dumps(pod["affinity"]), zone not in keys)

    def test_a_rollout_does_not_rely_on_min_ready_seconds(self):
        manifests = render()
        self.assertNotIn("minReadySeconds", manifests["StatefulSet", "r-bloomsmith"]["spec"])
        self.assertEqual(server(manifests)["readinessProbe"]["initialDelaySeconds"], 10)

    def test_a_backup_to_s3_has_a_path_of_its_own(self):
        s3 = {"url": "s3://bucket/a/", "endpoint": "https://s3.test", "existingSecret": "keys"}
        manifests = render(backup={"enabled": True, "s3": s3})
        (backup,) = containers(manifests["CronJob", "r-bloomsmith-backup"]["spec"]["jobTemplate"]["spec"]["template"])
        self.assertEqual(backup["args"], ["backup", "s3://bucket/a/$(POD_NAMESPACE)/r-bloomsmith", "--keep=7"])
        self.assertEqual(variable(backup, "AWS_ENDPOINT_URL")["value"], s3["endpoint"])
        self.assertEqual(backup["envFrom"], [{"secretRef": {"name": "keys"}}])
        self.assertEqual(of_kind(manifests, "PersistentVolumeClaim"), [])

    def test_nothing_creates_a_filter_before_the_restore(self):
        manifests = render(restore={"from": "a/b"}, **OPTIONS)
        (creator,) = [it for it in pods(manifests) if {"seen", "tenant:"} & set(containers(it)[-1]["args"])]
        restore, template = (it["args"] for it in creator["spec"]["initContainers"])
        self.assertEqual(restore, ["restore", "/backups/a/b", "--skip-existing"])
        self.assertEqual(template[:2], ["template", "set"])

    def test_templates_come_before_filters_and_each_can_come_alone(self):
        for fields, before, last in [
            (["templates", "filters"], ["template-0"], ["create-0", "update-0"]),
            (["templates"], [], ["template-0"]),
            (["filters"], [], ["create-0", "update-0"]),
        ]:
            jobs = of_kind(render(**{it: OPTIONS[it] for it in fields}), "Job")
            (pod,) = [it["spec"]["template"]["spec"] for it in jobs if "-init-" in it["metadata"]["name"]]
            self.assertEqual([it["name"] for it in pod.get("initContainers", [])], before)
            self.assertEqual([it["name"] for it in pod["containers"]], last)

    def test_one_replica_is_still_a_replica(self):
        self.assertIn(f"--replicas={address(0)}", server(render(replicas=1))["args"])

    def test_the_shrink_runs_only_if_a_pod_is_to_go(self):
        schema = json.loads((CHART / "values.schema.json").read_text())
        most = schema["properties"]["replicas"]["maximum"]
        (shrink,) = containers(render(replicas=3)["Job", "r-bloomsmith-shrink"]["spec"]["template"])
        self.assertEqual(shrink["args"], ["$(COMMAND)"] + [address(it) for it in range(3, most)])
        source = variable(shrink, "COMMAND")["valueFrom"]["configMapKeyRef"]
        for before, command in [(1, None), (3, None), (4, "remove-replicas"), (most, "remove-replicas")]:
            data = render(replicas=before)["ConfigMap", source["name"]]["data"]
            self.assertEqual(data.get(source["key"]), command)

    def test_helm_test_asks_every_other_replica(self):
        tests = of_kind(render(replicas=5), "Pod")
        tests.sort(key=lambda it: int(it["metadata"]["annotations"]["helm.sh/hook-weight"]))
        steps = [only for (only,) in map(containers, tests)]
        calls = [(it["args"][0], variable(it, "BLOOMSMITH_SERVER")["value"]) for it in steps]
        self.assertEqual(calls[2:7], [("add", address(0))] + [("contains", address(it)) for it in range(1, 5)])

    def test_empty_lists_admit_nobody_else(self):
        manifests = render(networkPolicy={"enabled": True, "clients": [], "scrapers": []})
        (rule,) = manifests["NetworkPolicy", "r-bloomsmith"]["spec"]["ingress"]
        (source,) = rule["from"]
        self.assertEqual(source["podSelector"]["matchLabels"]["app.kubernetes.io/instance"], "r")

    def test_monitoring_is_of_this_release(self):
        manifests = render(**OPTIONS)
        selector = manifests["ServiceMonitor", "r-bloomsmith"]["spec"]["selector"]["matchLabels"]
        services = [it["metadata"] for it in of_kind(manifests, "Service")]
        (job,) = [it["name"] for it in services if selector.items() <= it["labels"].items()]
        rules = manifests["PrometheusRule", "r-bloomsmith"]["spec"]
        run("promtool", "check", "rules", "/dev/stdin", stdin=yaml.safe_dump(rules))
        for rule in rules["groups"][0]["rules"]:
            scoped = rule["expr"].count(f'{{job="{job}", namespace="ns"}}')
            self.assertEqual(scoped, rule["expr"].count("bloomsmith_"))
        shipped = manifests["ConfigMap", "r-bloomsmith-dashboard"]["data"]["bloomsmith.json"]
        self.assertEqual(json.loads(shipped), dashboard())
