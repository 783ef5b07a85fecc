//! Between the contract and the filter crate: a spec's defaults, which of its fields go together,
//! and descriptions of filters. The server and the command line's offline work share it.
//!
//! Each function is named for what it makes. An error is a message for the caller.

use std::time::Duration;

use bloomsmith_filter::{
    BaseOrigin, BaseStats, Format, Funnel, Growth, GuavaStrategy, KeyType, LayerStats, Load,
    Origin, Scheme, Size, Spec, WhenFull,
};
use uuid::Uuid;

use crate::generated as pb;

type Result<T> = std::result::Result<T, String>;

const DEFAULT_FP_RATE: f64 = 0.01;

const FUNNEL_NAMES: &str = "bytes, utf8, utf16, int or long";

/// An enum's value. One from a later contract is refused, not taken for the default.
pub fn known<E: TryFrom<i32>>(field: &str, value: i32) -> Result<E> {
    E::try_from(value).map_err(|_| format!("{field} is {value}, which this server does not know"))
}

/// A valid spec, with its defaults filled in.
pub fn spec(given: pb::FilterSpec) -> Result<Spec> {
    let size = size(&given)?;
    let scheme = scheme(&given)?;
    let can_grow = matches!((size, scheme), (Size::Capacity { .. }, Scheme::Native { .. }));
    let when_full = match known("when_full", given.when_full)? {
        pb::WhenFull::Unspecified if can_grow => WhenFull::Grow,
        pb::WhenFull::Grow => WhenFull::Grow,
        pb::WhenFull::Unspecified | pb::WhenFull::Degrade => WhenFull::Degrade,
    };
    let window = given.window.map(|it| window(it.seconds, it.nanos)).transpose()?;
    let spec = Spec { size, scheme, when_full, window, growth: Growth::Gentle };
    spec.validate().map_err(|error| error.to_string())?;
    Ok(spec)
}

fn size(given: &pb::FilterSpec) -> Result<Size> {
    let pb::FilterSpec { capacity, fp_rate, bits, hashes, .. } = *given;
    if bits == 0 && hashes == 0 {
        return Ok(Size::Capacity { capacity, fp_rate: fp_rate.unwrap_or(DEFAULT_FP_RATE) });
    }
    if capacity == 0 && fp_rate.is_none() {
        return Ok(Size::Raw { bits, hashes });
    }
    Err("give either capacity and fp_rate, or bits and hashes, not both".into())
}

fn scheme(given: &pb::FilterSpec) -> Result<Scheme> {
    let seed = given.seed;
    let funnel = funnel(given.funnel)?;
    let key_type = key_type(given.key_type)?;
    let strategy = match known("scheme", given.scheme)? {
        pb::Scheme::Unspecified | pb::Scheme::Native if funnel.is_some() => {
            return Err("funnel is set, but only a Guava scheme has one".into());
        }
        pb::Scheme::Unspecified | pb::Scheme::Native => {
            return Ok(Scheme::Native { key_type: key_type.unwrap_or(KeyType::Bytes), seed });
        }
        pb::Scheme::Guava => GuavaStrategy::Mitz64,
        pb::Scheme::GuavaMitz32 => GuavaStrategy::Mitz32,
    };
    let funnel = funnel.ok_or_else(|| format!("a Guava scheme needs a funnel: {FUNNEL_NAMES}"))?;
    if seed != 0 {
        return Err(format!("seed is {seed}, but must be 0 in a Guava scheme"));
    }
    let implied = funnel.key_type();
    if let Some(given) = key_type.filter(|given| *given != implied) {
        return Err(format!("key_type is {given}, but that funnel takes {implied} keys"));
    }
    Ok(Scheme::Guava { strategy, funnel })
}

fn window(seconds: i64, nanos: i32) -> Result<Duration> {
    match (u64::try_from(seconds), u32::try_from(nanos)) {
        (Ok(seconds), Ok(nanos)) => Ok(Duration::new(seconds, nanos)),
        _ => Err(format!("window is {seconds}s and {nanos}ns, below zero")),
    }
}

fn key_type(given: i32) -> Result<Option<KeyType>> {
    Ok(match known("key_type", given)? {
        pb::KeyType::Unspecified => None,
        pb::KeyType::Bytes => Some(KeyType::Bytes),
        pb::KeyType::Int64 => Some(KeyType::Int64),
    })
}

fn funnel(given: i32) -> Result<Option<Funnel>> {
    Ok(match known("funnel", given)? {
        pb::Funnel::Unspecified => None,
        pb::Funnel::Bytes => Some(Funnel::Bytes),
        pb::Funnel::Utf8 => Some(Funnel::Utf8),
        pb::Funnel::Utf16 => Some(Funnel::Utf16),
        pb::Funnel::Int => Some(Funnel::Int),
        pb::Funnel::Long => Some(Funnel::Long),
    })
}

/// How to write a file.
pub fn format(given: i32) -> Result<Format> {
    match known("format", given)? {
        pb::FileFormat::Unspecified | pb::FileFormat::Native => Ok(Format::Native),
        pb::FileFormat::Guava => Ok(Format::Guava),
        pb::FileFormat::RedisBloom | pb::FileFormat::Spark => {
            Err("the formats of RedisBloom and Spark can only be imported".into())
        }
    }
}

/// How to read a file.
pub fn origin(given_format: i32, given_funnel: i32, given_key_type: i32) -> Result<Origin> {
    use pb::FileFormat::{Guava, Native, RedisBloom, Spark, Unspecified};
    let key_type = key_type(given_key_type)?;
    match (known("format", given_format)?, funnel(given_funnel)?) {
        (Unspecified | Native | Guava, _) if key_type.is_some() => {
            Err("key_type is set, but only a file from RedisBloom or Spark takes one".into())
        }
        (Unspecified | Native, None) => Ok(Origin::Native),
        (RedisBloom, None) => Ok(Origin::RedisBloom(key_type.unwrap_or(KeyType::Bytes))),
        (Spark, None) => Ok(Origin::Spark(key_type.unwrap_or(KeyType::Bytes))),
        (Guava, Some(funnel)) => Ok(Origin::Guava(funnel)),
        (Guava, None) => {
            Err(format!("Guava's file does not record its funnel, so name it: {FUNNEL_NAMES}"))
        }
        (_, Some(_)) => Err("funnel is set, but only a file in Guava's format takes one".into()),
    }
}

/// Without a name, a uid, a digest or damage.
pub fn filter_info(
    spec: &Spec,
    size_bytes: u64,
    load: Load,
    layers: &[LayerStats],
    bases: &[BaseStats],
) -> pb::FilterInfo {
    let layers = layers.iter().map(|layer| pb::LayerInfo {
        bits: layer.geometry.bits(),
        hashes: layer.geometry.hashes(),
        set_bits: layer.set_bits,
    });
    pb::FilterInfo {
        spec: Some(filter_spec(spec)),
        size_bytes,
        estimated_count: load.estimated_count,
        estimated_fp_rate: load.estimated_fp_rate,
        over_capacity: load.over_capacity,
        layers: layers.collect(),
        bases: bases.iter().map(base_info).collect(),
        part_count: 1,
        ..Default::default()
    }
}

fn base_info(BaseStats { base, load, layers }: &BaseStats) -> pb::BaseInfo {
    pb::BaseInfo {
        scheme: base.spec().scheme.name().into(),
        source_uid: match base.origin() {
            BaseOrigin::Filter(uid) => Uuid::from_u128(uid).to_string(),
            BaseOrigin::File(_) => String::new(),
        },
        window: base.spec().window.and_then(|window| window.try_into().ok()),
        size_bytes: layers.iter().map(|layer| layer.geometry.bytes() as u64).sum(),
        estimated_count: load.estimated_count,
        estimated_fp_rate: load.estimated_fp_rate,
    }
}

/// The inverse of [`spec`].
pub fn filter_spec(spec: &Spec) -> pb::FilterSpec {
    let mut described = pb::FilterSpec {
        fp_rate: spec.fp_rate(),
        window: spec.window.and_then(|window| window.try_into().ok()),
        seed: spec.seed(),
        ..Default::default()
    };
    match spec.size {
        Size::Capacity { capacity, .. } => described.capacity = capacity,
        Size::Raw { bits, hashes } => {
            described.bits = bits;
            described.hashes = hashes;
        }
    }
    described.set_when_full(match spec.when_full {
        WhenFull::Grow => pb::WhenFull::Grow,
        WhenFull::Degrade => pb::WhenFull::Degrade,
    });
    described.set_key_type(match spec.key_type() {
        KeyType::Bytes => pb::KeyType::Bytes,
        KeyType::Int64 => pb::KeyType::Int64,
    });
    described.set_scheme(match spec.scheme {
        Scheme::Native { .. } => pb::Scheme::Native,
        Scheme::Guava { strategy: GuavaStrategy::Mitz64, .. } => pb::Scheme::Guava,
        Scheme::Guava { strategy: GuavaStrategy::Mitz32, .. } => pb::Scheme::GuavaMitz32,
        // Only a base has these.
        Scheme::RedisBloom { .. } | Scheme::Spark { .. } => pb::Scheme::Unspecified,
    });
    described.set_funnel(match spec.funnel() {
        None => pb::Funnel::Unspecified,
        Some(Funnel::Bytes) => pb::Funnel::Bytes,
        Some(Funnel::Utf8) => pb::Funnel::Utf8,
        Some(Funnel::Utf16) => pb::Funnel::Utf16,
        Some(Funnel::Int) => pb::Funnel::Int,
        Some(Funnel::Long) => pb::Funnel::Long,
    });
    described
}
