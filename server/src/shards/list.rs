//! The value of `--shards`.

use std::collections::BTreeSet;
use std::str::FromStr;

use bloomsmith_filter::MAX_PARTS;

use crate::peers::replica_address;

/// The addresses of each shard's replicas. None is empty, and no address comes twice.
#[derive(Clone, Debug)]
pub struct ShardList(Vec<BTreeSet<String>>);

impl ShardList {
    pub(crate) fn count(&self) -> u16 {
        self.0.len() as u16
    }

    /// Each with its shard.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = (u16, &String)> {
        (0..).zip(&self.0).flat_map(|(shard, group)| group.iter().map(move |it| (shard, it)))
    }

    pub(crate) fn shard_of(&self, address: &str) -> Option<u16> {
        self.addresses().find(|(_, listed)| *listed == address).map(|(shard, _)| shard)
    }

    pub(crate) fn group(&self, shard: u16) -> BTreeSet<String> {
        self.0.get(usize::from(shard)).cloned().unwrap_or_default()
    }
}

impl FromStr for ShardList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.split(';').count() > MAX_PARTS.into() {
            return Err(format!("there are over {MAX_PARTS} shards, which is the limit"));
        }
        let mut groups = Vec::new();
        let mut seen = BTreeSet::new();
        for (shard, listed) in text.split(';').enumerate() {
            let mut group = BTreeSet::new();
            for given in listed.split(',') {
                let address = replica_address(given).map_err(|_| {
                    format!(
                        "shard {shard} has {given:?} in place of HOST:PORT; put commas between \
                         replicas, and semicolons between shards"
                    )
                })?;
                if !seen.insert(address.clone()) {
                    return Err(format!("{address} is listed twice"));
                }
                group.insert(address);
            }
            groups.push(group);
        }
        Ok(Self(groups))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn semicolons_part_shards_and_commas_part_replicas() {
        let list: ShardList = "B:1, a:1; c:1".parse().unwrap();
        let addresses: Vec<_> = list.addresses().map(|(shard, it)| (shard, it.as_str())).collect();
        assert_eq!(addresses, [(0, "a:1"), (0, "b:1"), (1, "c:1")]);
    }

    #[test]
    fn a_mistake_is_named() {
        let too_many: Vec<_> = (1..=257).map(|port| format!("a:{port}")).collect();
        for (text, phrase) in [
            ("a:1;", "shard 1 has \"\""),
            ("a:1,b", "shard 0 has \"b\""),
            ("a:1;A:1", "a:1 is listed twice"),
            (&too_many.join(";"), "over 256"),
        ] {
            let refusal = text.parse::<ShardList>().unwrap_err();
            assert!(refusal.contains(phrase), "{refusal}");
        }
    }
}
