//! Which specs are taken, and what is filled in.

use std::time::Duration;

use pb::{FilterSpec, Funnel, KeyType, Scheme, WhenFull};

use crate::contract::support::*;

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

#[tokio::test]
async fn the_spec_is_reported_with_its_defaults() {
    use {KeyType::*, WhenFull::*};
    let server = Server::start();
    let plain = FilterSpec { capacity: 10, ..Default::default() };
    let cases = [
        (plain, Some(0.01), Grow, Bytes, Scheme::Native),
        (FilterSpec { seed: u64::MAX, ..of_ints(plain) }, Some(0.01), Grow, Int64, Scheme::Native),
        (windowed(plain, YEAR), Some(0.01), Grow, Bytes, Scheme::Native),
        (raw(1000, 3), None, Degrade, Bytes, Scheme::Native),
        (guava(plain, Funnel::Utf16), Some(0.01), Degrade, Bytes, Scheme::Guava),
        (guava(plain, Funnel::Int), Some(0.01), Degrade, Int64, Scheme::Guava),
        (guava(raw(64, 1), Funnel::Long), None, Degrade, Int64, Scheme::Guava),
    ];
    for (number, (given, fp_rate, when_full, key_type, scheme)) in cases.into_iter().enumerate() {
        let when_full = when_full.into();
        let key_type = key_type.into();
        let scheme = scheme.into();
        let reported = Remote::new(&server, &number.to_string(), given).await.info().await.spec;
        assert_eq!(reported, Some(FilterSpec { fp_rate, when_full, key_type, scheme, ..given }));
    }
}

#[tokio::test]
async fn specs_at_the_limits_work() {
    let server = Server::start();
    let specs = [
        sized(3, 0.99),
        sized(1, 1e-15),
        raw(1, 1),
        raw(1, 64),
        guava(raw(1, 255), Funnel::Bytes),
        guava(sized(3, 0.99), Funnel::Bytes),
        windowed(sized(1, 0.5), YEAR * 10),
    ];
    for (number, spec) in specs.into_iter().enumerate() {
        let filter = filled(&server, &number.to_string(), spec, 0..3).await;
        assert_eq!(filter.hits(words(0..3)).await, 3, "{spec:?}");
    }
    Remote::new(&server, "shortest", windowed(exact(1), Duration::from_secs(1))).await;
}

#[tokio::test]
async fn raw_bits_are_rounded_up() {
    let server = Server::start();
    let native = Remote::new(&server, "native", raw(1000, 3)).await.info().await;
    assert_eq!(native.layers, [pb::LayerInfo { bits: 1024, hashes: 3, set_bits: 0 }]);
    let java = Remote::new(&server, "java", guava(raw(65, 3), Funnel::Utf8)).await.info().await;
    assert_eq!(java.layers, [pb::LayerInfo { bits: 128, hashes: 3, set_bits: 0 }]);
}

#[tokio::test]
async fn a_rate_out_of_range_is_named_with_the_range() {
    let server = Server::start();
    let filter = Remote::at(&server, "f").await;
    for rate in [0.0, 1.0, 2.0, -1.0, f64::NAN, f64::INFINITY, 5e-324, 9e-16] {
        let phrases = ["fp_rate", &format!("{rate:?}"), "1e-15", "below 1"];
        refused(filter.create(sized(100, rate)).await, Reason::InvalidSpec, &phrases);
    }
    refused(filter.get().await, Reason::FilterNotFound, &[]);
}

#[tokio::test]
async fn a_field_that_is_wrong_or_contradicts_another_is_named() {
    let server = Server::start();
    let filter = Remote::at(&server, "f").await;
    let plain = sized(100, 0.01);
    let java = guava(sized(100, 0.01), Funnel::Utf8);
    let window = |seconds, nanos| FilterSpec {
        window: Some(prost_types::Duration { seconds, nanos }),
        ..plain
    };
    let growing = |spec| FilterSpec { when_full: WhenFull::Grow.into(), ..spec };
    let cases: &[(FilterSpec, &[&str])] = &[
        (FilterSpec::default(), &["capacity is 0", "at least 1"]),
        (FilterSpec { capacity: 5, ..raw(64, 1) }, &["capacity", "bits"]),
        (FilterSpec { fp_rate: Some(0.1), ..raw(64, 1) }, &["fp_rate", "bits"]),
        (raw(0, 3), &["bits is 0", "at least 1"]),
        (raw(64, 0), &["hashes is 0", "1 to 64"]),
        (raw(64, 65), &["hashes is 65", "1 to 64"]),
        (guava(raw(64, 256), Funnel::Utf8), &["hashes is 256", "255"]),
        (guava(raw(1 << 40, 1), Funnel::Utf8), &["bits", "1099511627776", "2^37"]),
        (growing(raw(64, 1)), &["when_full is grow", "raw"]),
        (growing(java), &["when_full is grow", "Guava"]),
        (window(0, 0), &["window", "1 second to 10 years"]),
        (window(0, 999_000_000), &["window is 999ms", "1 second to 10 years"]),
        (window(1, 1), &["window", "whole milliseconds"]),
        (window(i64::MAX, i32::MAX), &["window", "10 years"]),
        (window(-5, 0), &["window", "-5"]),
        (window(i64::MIN, i32::MIN), &["window"]),
        (windowed(plain, YEAR * 11), &["window", "10 years"]),
        (windowed(raw(64, 1), YEAR), &["window", "raw"]),
        (windowed(java, YEAR), &["window", "Guava"]),
        (guava(plain, Funnel::Unspecified), &["funnel", "utf8"]),
        (FilterSpec { funnel: Funnel::Utf8.into(), ..plain }, &["funnel", "Guava"]),
        (FilterSpec { seed: 7, ..java }, &["seed is 7", "must be 0"]),
        (of_ints(java), &["key_type is int64", "bytes"]),
        (FilterSpec { when_full: 99, ..plain }, &["when_full is 99"]),
        (FilterSpec { key_type: 99, ..plain }, &["key_type is 99"]),
        (FilterSpec { scheme: -1, ..plain }, &["scheme is -1"]),
        (FilterSpec { funnel: 99, ..java }, &["funnel is 99"]),
    ];
    for &(spec, phrases) in cases {
        refused(filter.create(spec).await, Reason::InvalidSpec, phrases);
    }
    let no_spec = pb::CreateFilterRequest { name: "f".into(), spec: None, policy: None };
    refused(filter.stub().create_filter(no_spec).await, Reason::InvalidSpec, &["capacity"]);
    refused(filter.get().await, Reason::FilterNotFound, &[]);
}
