//! Reading keys as `lib/batch.ts` lays them out: their bytes end to end, and a length for each.

use bloomsmith_client::{KeyBatch, KeyRef};

/// A negative length stands for an integer, which takes 8 little-endian bytes.
pub fn keys<'a>(
    mut data: &'a [u8],
    lengths: &'a [i32],
) -> impl Iterator<Item = KeyRef<'a>> + Clone {
    lengths.iter().map_while(move |&length| match usize::try_from(length) {
        Ok(length) => data.split_off(..length).map(KeyRef::Bytes),
        Err(_) => {
            let bytes = data.split_off(..size_of::<i64>())?.first_chunk()?;
            Some(KeyRef::Int(i64::from_le_bytes(*bytes)))
        }
    })
}

pub fn batch(data: &[u8], lengths: &[i32]) -> KeyBatch {
    let mut batch = KeyBatch::with_capacity(data.len());
    batch.extend(keys(data, lengths));
    batch
}
