//! Keys. Every source is seeded, so each run and each contender sees the same ones.

/// The usual key: 16 random bytes.
pub type Key = [u8; 16];

/// Keys in a batch, unless a suite says otherwise.
pub const BATCH: usize = 1000;

const URL: [u8; 80] =
    *b"https://shop.example.com/catalog/products/by-category/all/detail?id=000000000000";
const URL_DIGITS: usize = 12;

/// Keys to add, and others that are never added.
pub struct Keys<K = Key> {
    pub present: Vec<K>,
    pub absent: Vec<K>,
}

impl Keys {
    pub fn random(present: usize, absent: usize) -> Self {
        let mut keys = random();
        Self { present: keys.by_ref().take(present).collect(), absent: keys.take(absent).collect() }
    }
}

impl<K> Keys<K> {
    /// Present keys to query, no more than there are absent ones.
    pub fn hits(&self) -> &[K] {
        &self.present[..self.present.len().min(self.absent.len())]
    }
}

pub fn random() -> impl Iterator<Item = Key> + Clone {
    let mut rng = fastrand::Rng::with_seed(1);
    std::iter::repeat_with(move || rng.u128(..).to_le_bytes())
}

/// URLs that differ only in a counter at their end.
pub fn urls() -> impl Iterator<Item = [u8; URL.len()]> + Clone {
    (0_u64..).map(|mut id| {
        let mut url = URL;
        for digit in url.iter_mut().rev().take(URL_DIGITS) {
            *digit = b'0' + (id % 10) as u8;
            id /= 10;
        }
        url
    })
}
