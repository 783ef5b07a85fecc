//! A cluster with TLS and a token of its own.

use bloomsmith_client::ReplicaState;
use bloomsmith_tests::cluster::Cluster;

use crate::cli::run::Cli;
use crate::security::support::*;

fn plan(secrets: &Secrets) -> Cluster {
    let cluster = Cluster::plan(3);
    secrets.issue(&hosts(&cluster));
    cluster
}

fn hosts(cluster: &Cluster) -> [&str; 3] {
    [0, 1, 2].map(|replica| cluster.name(replica).split_once(':').unwrap().0)
}

async fn settle(secrets: &Secrets, cluster: &Cluster) {
    for replica in 0..3 {
        let client = secrets.client(&cluster[replica], "read").await;
        until("every replica to be ready", async || {
            let status = client.status().await?;
            let ready = status.replicas.iter().filter(|it| it.state == Some(ReplicaState::Ready));
            holds(status.ready && ready.count() == 3, &status)
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_keep_working_through_a_rotation_of_their_token() {
    let secrets = Secrets::new();
    let mut cluster = plan(&secrets);
    (0..3).for_each(|replica| cluster.launch(replica, 0..3, &words(&secrets.flags())));
    settle(&secrets, &cluster).await;
    let admin = secrets.builder(&cluster.addrs(0..3), "admin").connect().await.unwrap();
    let filter = admin.create("f", Spec::capacity(1000)).await.unwrap();

    let old = secrets.read("replica");
    let new = random_token();
    let steps = [format!("{old}\n{new}"), format!("{new}\n{old}"), new];
    for (step, tokens) in steps.iter().enumerate() {
        secrets.write("replica", tokens);
        for replica in 0..3 {
            let reloads = || cluster[replica].log().matches("loaded new tokens").count();
            until("a reload", async || holds(reloads() > step, &reloads())).await;
        }
        let key = format!("key {step}");
        filter.add(&key).await.unwrap();
        for replica in 0..3 {
            let reader = secrets.client(&cluster[replica], "read").await;
            assert!(reader.filter("f").contains(&key).await.unwrap());
        }
    }
    secrets.until_known(&cluster[0], &old, false).await;
    settle(&secrets, &cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn status_tells_of_a_replica_with_another_token_or_authority() {
    let secrets = Secrets::new();
    let mut cluster = plan(&secrets);
    let stranger = Secrets::new();
    stranger.issue(&[cluster.name(2).split_once(':').unwrap().0]);
    secrets.write("other", random_token());
    let other_token = secrets.flags().replace(&secrets.path("replica"), &secrets.path("other"));
    for (replica, flags) in [secrets.flags(), other_token, stranger.flags()].iter().enumerate() {
        cluster.launch(replica, 0..3, &words(flags));
    }
    let client = secrets.client(&cluster[0], "read").await;
    until("both faults to show", async || {
        let status = client.status().await?;
        assert!(!status.ready);
        let text = format!("{status:?}");
        holds(text.contains("the token is not one") && text.contains("unknown authority"), &status)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_of_two_replicas_says_that_only_one_has_tls() {
    let secrets = Secrets::new();
    let mut cluster = plan(&secrets);
    cluster.launch(0, 0..2, &words(&secrets.flags()));
    cluster.launch(1, 0..2, &words(&secrets.token_flags()));
    until_logged(&cluster[0], "it does not speak TLS, and its caller has TLS on").await;
    until_logged(&cluster[1], "it speaks TLS, and its caller has TLS off").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_whose_certificate_expires_are_degraded_until_it_is_renewed() {
    let secrets = Secrets::new();
    let mut cluster = plan(&secrets);
    (0..3).for_each(|replica| cluster.launch(replica, 0..3, &words(&secrets.flags())));
    settle(&secrets, &cluster).await;
    let held = secrets.client(&cluster[0], "admin").await;
    let filter = held.create("f", Spec::capacity(10)).await.unwrap();

    secrets.issue_dated_for(&hosts(&cluster), -90, -1);
    until("every replica to say so", async || {
        let status = held.status().await?;
        let says_so = |replica: &bloomsmith_client::ReplicaStatus| {
            replica.state == Some(ReplicaState::Degraded)
                && replica.problem.as_ref().is_some_and(|it| it.contains("expired at"))
        };
        holds(!status.ready && status.replicas.iter().all(says_so), &status)
    })
    .await;
    assert!(filter.add("an open connection goes on").await.unwrap().is_new());

    secrets.issue(&hosts(&cluster));
    until("every replica to be ready", async || {
        let status = held.status().await?;
        holds(status.replicas.iter().all(|it| it.state == Some(ReplicaState::Ready)), &status)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_certificate_that_the_replicas_do_not_trust_fails_the_check_before_any_restart() {
    let secrets = Secrets::new();
    let mut cluster = plan(&secrets);
    (0..3).for_each(|replica| cluster.launch(replica, 0..3, &words(&secrets.flags())));
    settle(&secrets, &cluster).await;
    let renewed = Secrets::new();
    renewed.issue(&hosts(&cluster));
    let both = format!("{}\n{}", secrets.read("ca.crt"), renewed.read("ca.crt"));
    secrets.write("both.crt", &both);
    let [ca, token] = ["both.crt", "read"].map(|file| secrets.path(file));
    let check = format!("status --check --tls-ca {ca} --token-file {token}");
    let until_check = async |code: i32, phrase: &str| {
        until(phrase, async || {
            let ended = cluster[0].run(&check);
            let status = String::from_utf8_lossy(&ended.stdout);
            holds(ended.code == Some(code) && status.contains(phrase), &status)
        })
        .await;
    };
    until_check(0, "is ready").await;

    for file in ["tls.crt", "tls.key"] {
        secrets.write(file, renewed.read(file));
    }
    until_check(1, "has a certificate from an unknown authority").await;
    until_logged(&cluster[0], "WARN new connections between replicas fail").await;

    secrets.write("ca.crt", &both);
    until_check(0, "is ready").await;
}
