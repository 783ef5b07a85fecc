//! Recorded replies of `BF.SCANDUMP`.

use bloomsmith_filter::{FileError, Origin, RedisScan};

use crate::support::*;

fn digest_of(replies: &[ScanReply]) -> [u8; 16] {
    imported(&scanned(replies).unwrap(), REDIS).digest()
}

#[test]
fn a_scan_gives_the_filter_that_a_dump_does() {
    for (sample, added, _) in REDIS_SAMPLES {
        let origin = Origin::RedisBloom(key_type_of(sample));
        let scan = imported(&scanned(&recorded_scan(sample)).unwrap(), origin);
        let dump = imported(&golden(&format!("redis/{sample}.dump")), origin);
        assert_eq!((scan.spec(), scan.bases()), (dump.spec(), dump.bases()), "{sample}");
        assert_eq!(maybes(&scan), recorded_maybes(&format!("redis/{sample}"), added), "{sample}");
    }
}

#[test]
fn a_layer_may_come_in_any_pieces() {
    let whole = recorded_scan("scaling");
    for length in [1, 7, 64] {
        let mut replies = whole[..1].to_vec();
        for piece in whole[1..].iter().flat_map(|(_, layer)| layer.chunks(length)) {
            replies.push((replies.last().unwrap().0 + piece.len() as u64, piece.to_vec()));
        }
        assert_eq!(scanned(&replies), scanned(&whole));
    }
}

/// No release that writes them was run: they are cut from today's header.
#[test]
fn older_headers_are_read() {
    let replies = recorded_scan("hash-32");
    let header = &replies[0].1;
    let narrow_layers = header[20..].chunks(53).flat_map(|it| [&it[..48], &it[52..]].concat());
    let narrow_layers: Vec<u8> = narrow_layers.collect();
    for chain in [&header[..20], &header[..16]] {
        let mut old = replies.clone();
        old[0].1 = [chain, &narrow_layers].concat();
        assert_eq!(scanned(&old), scanned(&replies));
    }
}

#[test]
fn a_layer_that_came_during_the_scan_is_left_out() {
    let mut replies = recorded_scan("scaling");
    let before = digest_of(&replies);
    replies.push((replies.last().unwrap().0 + 8, vec![255; 8]));
    assert_eq!(digest_of(&replies), before);
}

#[test]
fn replies_that_do_not_fit_the_header_are_refused() {
    type Edit = fn(&mut Vec<ScanReply>);
    let edits: [Edit; 5] = [
        |replies| replies.truncate(3),
        |replies| replies.swap(1, 2),
        |replies| replies[2].0 += 1,
        |replies| replies[1].1.clear(),
        |replies| replies[1] = (replies[2].0, [&replies[1].1[..], &replies[2].1].concat()),
    ];
    for edit in edits {
        let mut replies = recorded_scan("scaling");
        edit(&mut replies);
        let error = scanned(&replies).unwrap_err();
        assert!(error.to_string().contains("changed during the scan"), "{error}");
    }
}

#[test]
fn each_cut_of_the_header_is_an_error() {
    let header = &recorded_scan("scaling")[0].1;
    // Two of the cuts have the length of an older header, and then its layers make no sense.
    for length in 0..header.len() {
        match (length, RedisScan::start(&header[..length]).err()) {
            (0..16, Some(FileError::HeaderCutShort))
            | (16.., Some(FileError::NotRedisBloom(_))) => {}
            (length, error) => panic!("{length}: {error:?}"),
        }
    }
}

#[test]
fn a_header_that_claims_a_huge_layer_gives_only_a_small_piece() {
    let mut header = recorded_scan("non-scaling").swap_remove(0).1;
    header[20..36].fill(255);
    let (scan, piece) = RedisScan::start(&header).unwrap();
    assert!(scan.total_bytes() == u64::MAX && piece.len() < 200);
}
