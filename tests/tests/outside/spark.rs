//! The same answers as the real spark-sketch, false positives included.

use std::process::Command;
use std::{env, fs};

use bloomsmith_proto::{self as pb, FileFormat, KeyType};
use bloomsmith_tests::Server;
use bloomsmith_tests::remote::{Remote, ints, keys};
use tempfile::TempDir;

use crate::outside::run;

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outside/SparkFiles.java");
const ASKED: usize = 1_000_000;
const ADDED: usize = ASKED / 2;
const BATCH: usize = 50_000;

/// Lengths vary, and so does the sign of the last bytes, to reach every case of the hash's tail.
fn text(number: usize) -> String {
    let word = ["plain", "größe", "日本語", "😀", "é"][number % 5];
    if number == 0 { String::new() } else { number.to_string() + &word.repeat(number % 7) }
}

/// Java's type of the keys is `String`, `Integer` or `Long`.
fn line(java_type: &str, number: usize) -> String {
    let random = fastrand::Rng::with_seed(number as u64).i64(..);
    let int = [i64::MIN, i64::MAX, -1, 0].get(number).copied().unwrap_or(random);
    match java_type {
        "String" => text(number),
        "Integer" => (int >> 32).to_string(),
        _ => int.to_string(),
    }
}

/// Has the jar that `variable` names write a filter of `version`, and compares every answer.
async fn compare(variable: &str, version: u8, java_type: &str, seed: Option<i32>) {
    let jar = env::var(variable).unwrap_or_else(|_| panic!("{variable} must name a jar"));
    let dir = TempDir::new().unwrap();
    let lines: Vec<_> = (0..ASKED).map(|number| line(java_type, number)).collect();
    fs::write(dir.path().join("keys"), lines.join("\n")).unwrap();
    let theirs = run(Command::new("java")
        .current_dir(&dir)
        .args(["-cp", &jar, PROGRAM, java_type, "keys", &ADDED.to_string(), "4000037", "filter"])
        .args(seed.map(|seed| seed.to_string())));
    let file = fs::read(dir.path().join("filter")).unwrap();
    assert_eq!(file[..4], [0, 0, 0, version]);

    let server = Server::start();
    let filter = Remote::at(&server, "spark").await;
    let key_type = if java_type == "String" { KeyType::Bytes } else { KeyType::Int64 };
    let format = FileFormat::Spark.into();
    let first = pb::ImportFilterRequest { format, key_type: key_type.into(), ..Default::default() };
    let reported = filter.import(first, &file).await.unwrap().estimated_fp_rate;
    let mut ours = String::new();
    for lines in lines.chunks(BATCH) {
        let batch = match key_type {
            KeyType::Bytes => keys(lines),
            _ => ints(lines.iter().map(|line| line.parse().unwrap())),
        };
        let answers = filter.contains(batch).await.unwrap();
        ours.extend(answers.into_iter().map(|maybe| if maybe { '1' } else { '0' }));
    }
    assert!(ours == theirs.trim_end(), "Spark and the server give different answers");
    let false_positives = ours[ADDED..].matches('1').count();
    println!("version {version}, {java_type}, {seed:?}: {false_positives} false positives");
    let measured = false_positives as f64 / (ASKED - ADDED) as f64;
    assert!((measured / reported - 1.0).abs() < 0.05, "{measured}, but {reported} was reported");
}

#[tokio::test]
#[ignore = "needs a JDK and the jars that `.ci/run outside_tests` fetches"]
async fn version_1_of_text_and_integers() {
    for java_type in ["String", "Long"] {
        compare("SPARK_3_JAR", 1, java_type, None).await;
    }
}

#[tokio::test]
#[ignore = "needs a JDK and the jars that `.ci/run outside_tests` fetches"]
async fn version_2_of_text_and_integers_with_any_seed() {
    for (java_type, seed) in [("String", Some(-7)), ("Long", Some(42)), ("Integer", None)] {
        compare("SPARK_4_JAR", 2, java_type, seed).await;
    }
}
