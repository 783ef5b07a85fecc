//! What a filter is asked to be.

use std::fmt;
use std::time::Duration;

use crate::geometry::{Geometry, Layout};
use crate::{Error, Funnel, GuavaStrategy, KeyType, Scheme};

pub(crate) const MIN_RATE: f64 = 1e-15;
const MIN_BASE_BITS: u64 = 8;
const MIN_WINDOW: Duration = Duration::from_secs(1);
const MAX_WINDOW: Duration = Duration::from_secs(3653 * 24 * 3600);

/// What a filter is asked to be.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub struct Spec {
    /// How large it is.
    pub size: Size,
    /// How keys become bits.
    pub scheme: Scheme,
    /// How long it remembers a key, if not for ever.
    pub window: Option<Duration>,
    /// What it does past its capacity. This is policy: it does not affect what can merge.
    pub when_full: WhenFull,
    /// How large its later layers are.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Growth::is_steep"))]
    pub growth: Growth,
}

/// The rules for the size of a layer that growth adds. They agree until a filter has 1 MiB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum Growth {
    /// Each layer holds twice the keys of the one before. Format version 1 knows no other rule, so
    /// this is what a stored spec means if it names none.
    #[default]
    Steep,
    /// From 1 MiB on, each layer is as large as all before it together. New filters have this.
    Gentle,
}

#[cfg(feature = "serde")]
impl Growth {
    fn is_steep(&self) -> bool {
        *self == Self::Steep
    }
}

/// The two ways to size a filter.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum Size {
    /// By what it must hold.
    Capacity {
        /// Distinct keys; with a window, those of one window.
        capacity: u64,
        /// The highest acceptable false-positive rate.
        fp_rate: f64,
    },
    /// By its bits.
    Raw {
        /// The least number of bits.
        bits: u64,
        /// How many bits a key sets.
        hashes: u32,
    },
}

impl Size {
    /// The geometry of the only layer of a Guava filter of this size.
    pub(crate) fn guava_geometry(self, strategy: GuavaStrategy) -> Geometry {
        match self {
            Self::Raw { bits, hashes } => Geometry::guava(strategy, bits, hashes),
            Self::Capacity { capacity, fp_rate } => {
                Geometry::guava_for_capacity(strategy, capacity, fp_rate)
            }
        }
    }
}

/// What a filter does when it is given more keys than its capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum WhenFull {
    /// Add layers and keep the rate.
    Grow,
    /// Keep the size and let the rate rise.
    Degrade,
}

impl Spec {
    /// A growing filter of byte keys.
    pub fn capacity(capacity: u64, fp_rate: f64) -> Self {
        let scheme = Scheme::Native { key_type: KeyType::Bytes, seed: 0 };
        let size = Size::Capacity { capacity, fp_rate };
        Self { size, scheme, window: None, when_full: WhenFull::Grow, growth: Growth::Gentle }
    }

    /// A fixed filter of byte keys, with at least `bits` bits.
    pub fn raw(bits: u64, hashes: u32) -> Self {
        Self { size: Size::Raw { bits, hashes }, ..Self::capacity(0, 0.0).degrade() }
    }

    /// This spec with integer keys, in the native scheme.
    pub fn int64(self) -> Self {
        Self { scheme: Scheme::Native { key_type: KeyType::Int64, seed: self.seed() }, ..self }
    }

    /// This spec with a fixed size.
    pub fn degrade(self) -> Self {
        Self { when_full: WhenFull::Degrade, ..self }
    }

    /// This spec with a sliding window.
    pub fn window(self, window: Duration) -> Self {
        Self { window: Some(window), ..self }
    }

    /// This spec as Guava's `BloomFilter.create` would build it.
    pub fn guava(self, funnel: Funnel) -> Self {
        Self { scheme: Scheme::Guava { strategy: GuavaStrategy::Mitz64, funnel }, ..self.degrade() }
    }

    /// The one type of key that the filter takes.
    pub fn key_type(&self) -> KeyType {
        self.scheme.key_type()
    }

    /// The seed of the hash.
    pub fn seed(&self) -> u64 {
        self.scheme.seed()
    }

    /// The funnel of a Guava filter.
    pub fn funnel(&self) -> Option<Funnel> {
        match self.scheme {
            Scheme::Guava { funnel, .. } => Some(funnel),
            Scheme::Native { .. } | Scheme::RedisBloom { .. } | Scheme::Spark { .. } => None,
        }
    }

    pub(crate) fn is_native(&self) -> bool {
        matches!(self.scheme, Scheme::Native { .. })
    }

    /// Whether a chain of spec `base` may be part of such a filter. A window promises that keys go.
    pub(crate) fn can_hold(&self, base: &Self) -> bool {
        let outlasts = |window| base.window.is_none_or(|its_own| its_own > window);
        self.key_type() == base.key_type() && !self.window.is_some_and(outlasts)
    }

    fn is_for_bases(&self) -> bool {
        matches!(self.scheme, Scheme::RedisBloom { .. } | Scheme::Spark { .. })
    }

    /// The rate asked for. Raw sizes ask for none.
    pub fn fp_rate(&self) -> Option<f64> {
        match self.size {
            Size::Capacity { fp_rate, .. } => Some(fp_rate),
            Size::Raw { .. } => None,
        }
    }

    /// Checks every field, and names the first that is wrong.
    pub fn validate(&self) -> Result<(), Error> {
        let allowed = "native or Guava's; the others come only by an import";
        require(!self.is_for_bases(), "scheme", self.scheme.name(), allowed)?;
        self.validate_as_base()
    }

    pub(crate) fn validate_as_base(&self) -> Result<(), Error> {
        if self.is_for_bases() {
            let is_raw = matches!(self.size, Size::Raw { bits: MIN_BASE_BITS.., .. });
            require(is_raw, "size", self.size, "raw, and at least 8 bits, in this scheme")?;
        }
        match self.size {
            Size::Capacity { capacity, fp_rate } => {
                require(capacity > 0, "capacity", capacity, "at least 1")?;
                let valid = (MIN_RATE..1.0).contains(&fp_rate);
                require(valid, "fp_rate", fp_rate, "at least 1e-15 and below 1")?;
            }
            Size::Raw { bits, hashes } => {
                require(bits > 0, "bits", bits, "at least 1")?;
                let valid = (1..=Layout::of(self.scheme).max_hashes()).contains(&hashes);
                require(valid, "hashes", hashes, "from 1 to 64, or to 255 in a Guava scheme")?;
            }
        }
        if !self.is_native() || self.fp_rate().is_none() {
            let degrades = self.when_full == WhenFull::Degrade;
            let allowed = "degrade with raw sizes or a Guava scheme";
            require(degrades, "when_full", format_args!("grow"), allowed)?;
            if let Some(window) = self.window {
                require(false, "window", window, "unset with raw sizes or a Guava scheme")?;
            }
        }
        if let Some(window) = self.window {
            let valid = (MIN_WINDOW..=MAX_WINDOW).contains(&window)
                && window.subsec_nanos().is_multiple_of(1_000_000);
            require(valid, "window", window, "whole milliseconds, from 1 second to 10 years")?;
        }
        if let Scheme::Guava { strategy, .. } = self.scheme {
            let first = self.size.guava_geometry(strategy);
            let allowed = "under 2^37, the most that Guava can hold";
            require(first.fits_guava(), "the size in bits", first.bits(), allowed)?;
        }
        Ok(())
    }
}

fn require(
    valid: bool,
    field: &'static str,
    value: impl fmt::Debug,
    allowed: &'static str,
) -> Result<(), Error> {
    if valid {
        return Ok(());
    }
    Err(Error::InvalidSpec { field, value: format!("{value:?}"), allowed })
}
