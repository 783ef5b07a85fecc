//! Whether two filters turn keys into the same bits.

use std::fmt::Display;

use crate::geometry::Layout;
use crate::{Error, Geometry, GuavaStrategy, Header, Size, Spec, sizing};

/// Checks that the filter that `source` describes can be merged into one of spec `ours`.
pub(super) fn check(ours: &Spec, source: &Header) -> Result<(), Error> {
    let theirs = &source.spec;
    same("scheme", scheme(ours), scheme(theirs))?;
    same("funnel", funnel(ours), funnel(theirs))?;
    same("key type", ours.key_type(), theirs.key_type())?;
    same("seed", ours.seed(), theirs.seed())?;
    same("window", window(ours), window(theirs))?;

    // A source with no layers yet is judged by the first that it would have.
    if source.layers.is_empty() {
        return check_geometry([ours, theirs], 0, sizing::geometry(theirs, 0));
    }
    for &(id, geometry) in &source.layers {
        if sizing::can_have(ours, id) {
            check_geometry([ours, theirs], id.index, geometry)?;
        } else {
            // The windows agree, so the source has grown and the target cannot.
            same("layers", 1, source.layers.len())?;
        }
    }
    Ok(())
}

/// `specs` are the target's and the source's.
fn check_geometry(specs: [&Spec; 2], index: u8, theirs: Geometry) -> Result<(), Error> {
    let ours = sizing::geometry(specs[0], index);
    let (what, values) = if ours.hashes != theirs.hashes {
        ("hash count", [ours.hashes(), theirs.hashes()].map(u64::from))
    } else if ours.bits() != theirs.bits() {
        (if index == 0 { "bits" } else { "bits once grown" }, [ours.bits(), theirs.bits()])
    } else {
        return Ok(());
    };
    let [ours, theirs] = [0, 1].map(|side| with_size_asked(values[side], specs[side]));
    Err(Error::Incompatible { what, ours, theirs })
}

/// People know their filters by what they asked for, and not by what followed from it.
fn with_size_asked(value: u64, spec: &Spec) -> String {
    match spec.size {
        Size::Capacity { capacity, fp_rate } => {
            format!("{value} (capacity {capacity} at a rate of {fp_rate:?})")
        }
        Size::Raw { .. } => value.to_string(),
    }
}

fn same<T: PartialEq + Display>(what: &'static str, ours: T, theirs: T) -> Result<(), Error> {
    if ours == theirs {
        return Ok(());
    }
    Err(Error::Incompatible { what, ours: ours.to_string(), theirs: theirs.to_string() })
}

fn scheme(spec: &Spec) -> &'static str {
    match Layout::of(spec.scheme) {
        Layout::Lines => "native",
        Layout::Guava(GuavaStrategy::Mitz64) => "guava",
        Layout::Guava(GuavaStrategy::Mitz32) => "guava (MITZ_32)",
    }
}

fn funnel(spec: &Spec) -> String {
    spec.funnel().map_or("none".into(), |funnel| format!("{funnel:?}").to_lowercase())
}

fn window(spec: &Spec) -> String {
    spec.window.map_or("none".into(), |window| format!("{window:?}"))
}
