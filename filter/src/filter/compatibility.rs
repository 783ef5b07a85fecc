//! Whether two filters turn keys into the same bits.

use std::fmt::Display;

use crate::format::LayerEntry;
use crate::{Error, Geometry, Header, Size, Spec, sizing};

/// Checks that the own chain of `source` can be ORed into a chain of spec `ours`.
pub(super) fn check_own_chain(ours: &Spec, source: &Header) -> Result<(), Error> {
    check(ours, &source.spec, source.own_layers())
}

/// Checks that a chain of spec `theirs`, with these layers, can be ORed into one of spec `ours`.
pub(super) fn check(ours: &Spec, theirs: &Spec, layers: &[LayerEntry]) -> Result<(), Error> {
    same("scheme", ours.scheme.name(), theirs.scheme.name())?;
    same("funnel", funnel(ours), funnel(theirs))?;
    same("key type", ours.key_type(), theirs.key_type())?;
    same("seed", ours.seed(), theirs.seed())?;
    same("window", window(ours), window(theirs))?;

    // A source with no layers yet is judged by the first that it would have.
    if layers.is_empty() {
        return check_geometry([ours, theirs], 0, sizing::geometry(theirs, 0));
    }
    for LayerEntry { address, geometry } in layers {
        if sizing::can_have(ours, address.id) {
            check_geometry([ours, theirs], address.id.index, *geometry)?;
        } else {
            // The windows agree, so the source has grown and the target cannot.
            same("layers", 1, layers.len())?;
        }
    }
    Ok(())
}

/// Whether [`check`] would pass. It makes no message, so it is quick enough for every pair of bases.
pub(super) fn agrees(ours: &Spec, theirs: &Spec, layers: &[LayerEntry]) -> bool {
    let has = |LayerEntry { address, geometry }: &LayerEntry| {
        sizing::can_have(ours, address.id) && sizing::geometry(ours, address.id.index) == *geometry
    };
    ours.scheme == theirs.scheme && ours.window == theirs.window && layers.iter().all(has)
}

/// Checks that every chain of `source` may be part of a filter of spec `ours`.
pub(super) fn check_stackable(ours: &Spec, source: &Header) -> Result<(), Error> {
    same("key type", ours.key_type(), source.spec.key_type())?;
    match source.specs().find(|theirs| !ours.can_hold(theirs)) {
        None => Ok(()),
        Some(theirs) => Err(Error::CannotStack(format!(
            "the target has a window of {}, and so takes only keys with a window that is no \
             longer; the source's window is {}",
            window(ours),
            window(&theirs)
        ))),
    }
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
    Err(Error::Incompatible { what, ours, theirs, if_stacked: None })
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
    let [ours, theirs] = [ours, theirs].map(|value| value.to_string());
    Err(Error::Incompatible { what, ours, theirs, if_stacked: None })
}

fn funnel(spec: &Spec) -> String {
    spec.funnel().map_or("none".into(), |funnel| format!("{funnel:?}").to_lowercase())
}

fn window(spec: &Spec) -> String {
    spec.window.map_or("none".into(), |window| format!("{window:?}"))
}
