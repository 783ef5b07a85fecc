//! `import --redis`.

use std::sync::{Arc, Mutex};

use bloomsmith_tests::Server;
use bloomsmith_tests::secrets::Secrets;

use crate::cli::mock_redis::{
    self, DUMP_OF_1000, FALSE_POSITIVES, Reply, SCAN_OF_250, SCAN_OF_1000, line, replay, replaying,
    scan_reply, string,
};
use crate::cli::run::{Cli, Ended, feed, numbers};

const PASSWORD: &str = "hunter2";

/// A Redis with 1,000 keys, except that it gives `reply` to the commands that start so.
fn redis_but(start: &'static str, reply: impl Fn() -> Reply + Send + Sync + 'static) -> String {
    mock_redis::start(move |command| {
        if command.join(" ").starts_with(start) { reply() } else { replay(SCAN_OF_1000, command) }
    })
}

fn import(server: &Server, redis: &str, flags: &str) -> Ended {
    server.run(&format!("import seen --redis redis://{redis} {flags}"))
}

#[track_caller]
fn assert_no_filter(server: &Server) {
    assert_eq!(server.run("list --json").ok(), "[]\n");
}

#[test]
fn an_imported_filter_answers_as_redis_did_and_goes_on_growing() {
    let server = Server::start();
    let redis = replaying(SCAN_OF_1000);
    let report = import(&server, &redis, "--expect 7 --expect 999").ok();
    assert!(report.starts_with("imported seen: about ") && report.ends_with(", 4 bases\n"));
    let flags = "--redis-key seen --key-type int64 --capacity 5k --fp-rate 5% --ttl 1d --json";
    let info = server.run(&format!("import ints --redis redis://{redis} {flags}")).json();
    assert_eq!(info["spec"]["capacity"], 5000);
    assert_eq!(info["spec"]["fp_rate"], 0.05);
    assert_eq!(info["policy"]["ttl_seconds"], 86_400.0);
    server.feed("import dumped - --format redisbloom", DUMP_OF_1000).ok();
    assert_eq!(server.digest("dumped"), server.digest("seen"));

    for name in ["seen", "ints"] {
        let found = server.feed(&format!("contains {name} --only maybe"), numbers(0..20_000)).ok();
        assert_eq!(found, numbers(0..1000) + FALSE_POSITIVES);
    }
    // Its rate is the sum of two, though it is not full.
    let added = server.feed("add seen", numbers(20_000..60_000));
    added.warns("seen is above its rate, counting 4 bases");
    let info = server.run("info seen --json").json();
    assert!(info["layers"].as_array().unwrap().len() > 1);
    assert!(info["estimated_fp_rate"].as_f64().unwrap() < 0.02, "{info}");
}

#[test]
fn a_merge_brings_what_redis_has_gained_in_the_targets_type() {
    let server = Server::start();
    import(&server, &replaying(SCAN_OF_250), "--key-type int64").ok();
    server.run("add seen -1").ok();
    let later = replaying(SCAN_OF_1000);
    let report = import(&server, &later, "--merge --expect 999").ok();
    assert!(report.starts_with("merged Redis's filter into seen: "), "{report}");
    assert!(report.ends_with(", 4 bases\n"), "{report}");
    server.feed("contains seen --expect maybe", numbers(0..1000) + "-1").ok();

    let digest = server.digest("seen");
    import(&server, &later, "--merge").ok();
    import(&server, &later, "--merge --key-type bytes").exits(1, "key type");
    import(&server, &later, "").exits(1, "exists");
    assert_eq!(server.digest("seen"), digest);
}

#[test]
fn a_scan_that_breaks_off_changes_nothing() {
    const LAST_PIECE: &str = "BF.SCANDUMP seen 1153";
    let cut = || Reply::SendAndHangUp(scan_reply(2689, &[0; 1536])[..900].to_vec());
    let failures = [
        (redis_but(LAST_PIECE, cut), "the connection to Redis failed"),
        (redis_but(LAST_PIECE, || line("-ERR not found")), "Redis refused: ERR not found"),
        (redis_but(LAST_PIECE, || Reply::Send(scan_reply(0, &[]))), "changed during the scan"),
        (redis_but(LAST_PIECE, || line(":1")), "not one that Redis would give"),
    ];
    let server = Server::start();
    for (redis, cause) in &failures {
        let ended = import(&server, redis, "");
        assert!(ended.stderr.contains("nothing was imported"), "{}", ended.stderr);
        ended.exits(1, cause);
    }
    assert_no_filter(&server);

    import(&server, &replaying(SCAN_OF_250), "").ok();
    let digest = server.digest("seen");
    for (redis, cause) in &failures {
        import(&server, redis, "--merge").exits(1, cause);
    }
    assert_eq!(server.digest("seen"), digest);
}

#[test]
fn what_is_no_filter_of_redisbloom_is_refused_by_name() {
    let server = Server::start();
    for (start, reply, cause) in [
        ("TYPE", "+none", "no such key"),
        ("TYPE", "+bloomfltr", "valkey-bloom"),
        ("TYPE", "+MBbloomCF", "a cuckoo filter"),
        ("TYPE", "+hash", "the type hash"),
        ("TYPE", "-MOVED 3999 127.0.0.1:6381", "give --redis with 127.0.0.1:6381"),
        ("TYPE", "-ASK 3999 127.0.0.1:6381", "is moving that key"),
        ("BF", "-NOPERM no permissions to run 'bf.scandump'", "NOPERM no permissions"),
        ("BF", "*2\r\n:1\r\n$3\r\nabc", "cannot import \"seen\" from Redis at 127.0.0.1:"),
        ("", "HTTP/1.1 400 Bad Request", "not one that Redis would give"),
    ] {
        import(&server, &redis_but(start, move || line(reply)), "").exits(1, cause);
    }
    for (field, name) in [("dragonfly_version", "Dragonfly"), ("kvrocks_version", "Kvrocks")] {
        let info = format!("# Server\r\nredis_version:7.4.0\r\n{field}:1\r\n");
        let redis = redis_but("INFO", move || Reply::Send(string(info.as_bytes())));
        import(&server, &redis, "").exits(1, name);
    }
    import(&server, &replaying(SCAN_OF_1000), "--expect 1000").exits(1, "expected key 1 of 1");
    assert_no_filter(&server);

    import(&server, &redis_but("INFO", || line("-NOPERM no permissions")), "").ok();
}

#[test]
fn a_silent_redis_is_given_up() {
    let server = Server::start();
    for start in ["", "BF.SCANDUMP seen 145"] {
        let redis = redis_but(start, || Reply::Send(Vec::new()));
        import(&server, &redis, "--timeout 3s").exits(1, "Redis was silent for 3s");
    }
    assert_no_filter(&server);
}

#[test]
fn the_user_the_password_and_the_database_reach_redis() {
    let server = Server::start();
    let greetings = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&greetings);
    let redis = mock_redis::start(move |command| match command {
        ["AUTH" | "SELECT", ..] => {
            noted.lock().unwrap().push(command.join(" "));
            line("+OK")
        }
        _ => replay(SCAN_OF_250, command),
    });
    for (name, user, database) in [("a", "", ""), ("b", "ada@", "/2"), ("c", ":p%2Fw@", "")] {
        let words = format!("import {name} --redis redis://{user}{redis}{database}");
        let mut command = server.cmd(&format!("{words} --redis-key seen"));
        feed(command.env("BLOOMSMITH_REDIS_PASSWORD", PASSWORD), "").ok();
    }
    let expected = ["AUTH hunter2", "AUTH ada hunter2", "SELECT 2", "AUTH p/w"];
    assert_eq!(*greetings.lock().unwrap(), expected);
}

#[test]
fn a_password_is_never_shown() {
    let server = Server::start();
    let wrong = redis_but("AUTH", || line("-WRONGPASS invalid username-password pair"));
    let echoing = replaying(SCAN_OF_250);
    let locked = redis_but("", || line("-NOAUTH Authentication required."));
    for (words, status, cause) in [
        (format!("--redis redis://:{PASSWORD}@{wrong}"), 1, "the password is wrong"),
        (format!("--redis redis://:{PASSWORD}@{echoing}"), 1, "refused the password"),
        (format!("--redis redis://{locked}"), 1, "set BLOOMSMITH_REDIS_PASSWORD"),
        (format!("--redis redis://{locked}/2"), 1, "set BLOOMSMITH_REDIS_PASSWORD"),
        (format!("--redis redis://ada@{echoing}"), 2, "no password"),
        (format!("--redis redis://:{PASSWORD}@{echoing}/db"), 2, "--redis takes"),
        (format!("--redis redis://{echoing}#{PASSWORD}@{echoing}"), 2, "percent-encode"),
        (format!("--redis :{PASSWORD}@{echoing}"), 2, "--redis takes"),
        (format!("- --redis redis://:{PASSWORD}@{echoing}"), 2, "cannot be used with"),
        (format!("redis://:{PASSWORD}@{echoing}"), 2, "put --redis before"),
    ] {
        let ended = server.run(&format!("import seen {words}"));
        assert!(!ended.stderr.contains(PASSWORD), "{}", ended.stderr);
        assert_eq!(ended.exits(status, cause), "");
    }
    let help =
        feed(server.cmd("import --help").env("BLOOMSMITH_REDIS_PASSWORD", PASSWORD), "").ok();
    assert!(help.contains("BLOOMSMITH_REDIS_PASSWORD") && !help.contains(PASSWORD));
}

#[test]
fn rediss_checks_the_certificate() {
    let server = Server::start();
    let (secrets, others) = (Secrets::new(), Secrets::new());
    // It speaks TLS, and then gRPC.
    let stand_in = secrets.serve();
    let run = |scheme: &str, trusted: &Secrets| {
        let words = format!("import seen --redis {scheme}://{} --redis-ca", stand_in.addr());
        feed(server.cmd(&words).arg(trusted.path("ca.crt")), "")
    };
    run("rediss", &others).exits(1, "certificate");
    let trusting = run("rediss", &secrets);
    assert!(!trusting.stderr.contains("certificate"), "{}", trusting.stderr);
    trusting.exits(1, "cannot import \"seen\" from Redis");
    run("redis", &secrets).exits(2, "needs a rediss://");
}
