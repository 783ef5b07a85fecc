//! Sharing a batch's keys out among a filter's parts, and putting their answers back in order.

use bloomsmith_filter::{Hasher, KeyHash, MAX_PARTS};

use crate::error::Result;
use crate::store::{HashedKeys, Keys};

const _: () = assert!(MAX_PARTS <= 1 << u8::BITS, "a byte holds the index of a part");

pub(super) struct Split {
    /// The parts that have keys, each with its index. Without any key it is the first, which still
    /// tells whether the filter exists.
    pub(super) parts: Vec<(u16, HashedKeys)>,
    /// For each key, the index of its part. Empty if all have the same.
    part_of_key: Vec<u8>,
}

impl Split {
    /// The first of `hashers` picks the parts.
    pub(super) fn new(keys: &dyn Keys, hashers: &[Hasher], part_count: u16) -> Result<Self> {
        if part_count == 1 || keys.count() <= 1 {
            let mut hashed = HashedKeys::default();
            hashed.hash_also(keys, hashers)?;
            let deciding = hashed.lists().first().and_then(|(_, hashes)| hashes.first());
            let only = deciding.map_or(0, |hash| hash.part(part_count));
            return Ok(Self { parts: vec![(only, hashed)], part_of_key: Vec::new() });
        }
        let mut part_of_key = Vec::with_capacity(keys.count());
        let mut lists_by_part = vec![Vec::new(); part_count.into()];
        for &hasher in hashers {
            let shares = hash_into_parts(keys, hasher, part_count, &mut part_of_key)?;
            for (lists, share) in lists_by_part.iter_mut().zip(shares) {
                lists.push((hasher, share.into()));
            }
        }
        let parts = (0..).zip(lists_by_part.into_iter().filter_map(HashedKeys::from_lists));
        Ok(Self { parts: parts.filter(|(_, keys)| keys.count() > 0).collect(), part_of_key })
    }

    /// `answers` has a list for each of [`parts`](Self::parts), with a flag for each of its keys.
    pub(super) fn join(&self, mut answers: Vec<Vec<bool>>) -> Vec<bool> {
        if let [_] = answers[..] {
            return answers.swap_remove(0);
        }
        let last_part = self.parts.last().map_or(0, |(index, _)| usize::from(*index));
        let mut by_part = vec![[].iter(); last_part + 1];
        for ((index, _), answers) in self.parts.iter().zip(&answers) {
            by_part[usize::from(*index)] = answers.iter();
        }
        let next_of = |&part: &u8| by_part[usize::from(part)].next().is_none_or(|&answer| answer);
        self.part_of_key.iter().map(next_of).collect()
    }
}

/// The hashes for each part. They also fill `part_of_key`, if that is empty.
fn hash_into_parts(
    keys: &dyn Keys,
    hasher: Hasher,
    part_count: u16,
    part_of_key: &mut Vec<u8>,
) -> Result<Vec<Vec<KeyHash>>> {
    let even_share = keys.count() / usize::from(part_count);
    let ample = even_share + 4 * even_share.isqrt();
    let mut shares: Vec<_> = (0..part_count).map(|_| Vec::with_capacity(ample)).collect();
    let picks_parts = part_of_key.is_empty();
    let mut done = 0;
    keys.hash_in_runs(hasher, &mut |run| {
        if picks_parts {
            part_of_key.extend(run.iter().map(|hash| hash.part(part_count) as u8));
        }
        let shares = &mut shares[..];
        for (&hash, &part) in run.iter().zip(&part_of_key[done..]) {
            shares[usize::from(part)].push(hash);
        }
        done += run.len();
    })?;
    Ok(shares)
}

#[cfg(test)]
mod tests {
    use bloomsmith_filter::Spec;

    use super::*;

    #[test]
    fn each_key_goes_to_its_part_and_gets_its_own_answer_back() {
        let spec = Spec::capacity(1, 0.5).int64();
        for (keys, part_count) in [(0, 3), (1, 3), (2, 256), (1000, 1), (1000, 2), (1000, 256)] {
            let mut hashes = Vec::new();
            spec.hash_into(0..keys, &mut hashes).unwrap();
            let hashed = HashedKeys::from_lists(vec![(spec.hasher(), hashes.clone().into())]);
            let split = Split::new(&hashed.unwrap(), &[spec.hasher()], part_count).unwrap();
            let is_chosen = |hash: &KeyHash| hashes[..hashes.len() / 2].contains(hash);
            let answers = split.parts.iter().map(|(index, keys)| {
                let own = keys.hash(spec.hasher()).unwrap();
                assert!(own.iter().all(|hash| hash.part(part_count) == *index));
                own.iter().map(is_chosen).collect()
            });
            assert!(!split.parts.is_empty());
            assert!(split.join(answers.collect()).into_iter().eq(hashes.iter().map(is_chosen)));
        }
    }
}
