//! Filters in words.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::SystemTime;

use bloomsmith_client::{BaseInfo, FilterInfo, Policy};
use bloomsmith_filter::combined_rate;
use bytesize::ByteSize;
use indicatif::HumanCount;

const MAX_LISTED_BASES: usize = 10;

/// Three significant digits, in a form that `--fp-rate` reads.
pub fn rate(rate: f64) -> String {
    let scientific = format!("{rate:.2e}");
    match scientific.parse::<f64>() {
        Ok(rounded) if rounded == 0.0 || rounded >= 1e-4 => rounded.to_string(),
        Ok(rounded) => format!("{rounded:e}"),
        Err(_) => scientific,
    }
}

pub fn keys(count: u64) -> String {
    format!("{} {}", HumanCount(count), if count == 1 { "key" } else { "keys" })
}

pub fn filters(count: usize) -> String {
    format!("{} {}", HumanCount(count as u64), if count == 1 { "filter" } else { "filters" })
}

pub fn filters_and_templates(filter_count: usize, template_count: usize) -> String {
    let filters = filters(filter_count);
    match template_count {
        0 => filters,
        1 => format!("{filters} and 1 template"),
        _ => format!("{filters} and {} templates", HumanCount(template_count as u64)),
    }
}

pub fn memory(used_bytes: u64, reserved_bytes: u64) -> String {
    match reserved_bytes {
        0 => ByteSize(used_bytes).to_string(),
        _ => format!("{} + {} reserved", ByteSize(used_bytes), ByteSize(reserved_bytes)),
    }
}

/// A few words for each rule that is set.
fn policy_parts(policy: &Policy) -> Vec<String> {
    let parts = [
        policy.ttl.map(|ttl| format!("ttl {}", humantime::format_duration(ttl))),
        policy.idle_ttl.map(|ttl| format!("idle ttl {}", humantime::format_duration(ttl))),
        policy.max_bytes.map(|bytes| format!("max bytes {}", ByteSize(bytes))),
        policy.protect.then(|| "protected".to_owned()),
    ];
    parts.into_iter().flatten().collect()
}

pub fn policy(policy: &Policy) -> String {
    let parts = policy_parts(policy);
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

/// All that `update` can change.
pub fn rules(info: &FilterInfo) -> String {
    let mut parts = policy_parts(&info.policy);
    parts.extend(info.spec.when_full.map(|when_full| format!("when full {when_full}")));
    parts.join(", ")
}

pub fn damaged(name: &str, damage: &str) -> String {
    format!("{name} may have lost keys, because of {damage}")
}

/// For a `--prefix` that matched nothing, if it looks like a pattern.
pub fn prefix_is_no_pattern(prefix: &str) -> Option<String> {
    let meant = prefix.strip_suffix('*')?;
    Some(format!("no name starts with {prefix:?}; a prefix is plain text, so try {meant:?}"))
}

pub fn fullness(count: u64, current_rate: f64) -> String {
    format!("about {}, false-positive rate {}", keys(count), rate(current_rate))
}

/// The end of a report on a filter. Empty if it has no base.
pub fn with_bases(count: usize) -> String {
    if count == 0 { String::new() } else { format!(", {}", bases(count)) }
}

fn bases(count: usize) -> String {
    format!("{count} {}", if count == 1 { "base" } else { "bases" })
}

/// What it means that a filter is flagged. Bases raise its rate though it has room for more keys.
pub fn excess(base_count: usize) -> String {
    match base_count {
        0 => "over capacity".into(),
        _ => format!("above its rate, counting {}", bases(base_count)),
    }
}

pub fn over_capacity(name: &str, current_rate: f64, base_count: usize) -> String {
    let excess = excess(base_count);
    format!("{name} is {excess}: its false-positive rate is now {}", rate(current_rate))
}

/// One line for each fact that applies to the filter.
pub fn details(info: &FilterInfo) -> String {
    let spec = &info.spec;
    let facts = [
        ("name", Some(info.name.clone())),
        ("uid", Some(info.uid.clone()).filter(|uid| !uid.is_empty())),
        ("capacity", shown(spec.capacity.map(HumanCount))),
        ("fp rate", spec.fp_rate.map(rate)),
        ("bits", shown(spec.bits.map(HumanCount))),
        ("hashes", shown(spec.hashes)),
        ("when full", shown(spec.when_full)),
        ("window", shown(spec.window.map(humantime::format_duration))),
        ("key type", shown(spec.key_type)),
        ("seed", shown(Some(spec.seed).filter(|&seed| seed != 0))),
        ("scheme", shown(spec.scheme)),
        ("funnel", shown(spec.funnel)),
        ("policy", (info.policy != Policy::default()).then(|| policy(&info.policy))),
        ("created", info.created_at.map(time)),
        ("last written", info.written_at.map(time)),
        ("expires", info.expires_at.map(time)),
        ("size", Some(memory(info.size_bytes, info.reserved_bytes))),
        ("parts", shown(Some(info.part_count).filter(|&count| count > 1))),
        ("layers", Some(layer_count(info))),
        ("bases", (!info.bases.is_empty()).then(|| base_lines(info))),
        ("estimated count", Some(HumanCount(info.estimated_count).to_string())),
        ("current rate", Some(current_rate(info))),
        ("digest", shown(info.digest)),
    ];
    let lines = facts.into_iter().filter_map(|(fact, value)| Some(format!("{fact:17}{}", value?)));
    lines.collect::<Vec<_>>().join("\n")
}

fn layer_count(info: &FilterInfo) -> String {
    match info.part_count {
        1 => info.layers.len().to_string(),
        _ => format!("{} in all parts", info.layers.len()),
    }
}

/// A base of a sharded filter is listed once for each part, and counts once.
pub fn base_count(info: &FilterInfo) -> usize {
    info.bases.len().div_ceil(info.part_count as usize)
}

/// Their count, and under it a line for each; or if they are many, for each scheme.
fn base_lines(info: &FilterInfo) -> String {
    let part_count = info.part_count as usize;
    let mut lines = vec![base_count(info).to_string()];
    if base_count(info) <= MAX_LISTED_BASES {
        lines.extend(parts_of_each_base(info).iter().map(|parts| {
            let base = parts[0];
            let source = base.source_uid.as_deref().unwrap_or("an import");
            let window = base.window.map(humantime::format_duration);
            let window = window.map(|window| format!(", window {window}")).unwrap_or_default();
            format!("{}, from {source}{window}: {}", base.scheme, base_totals(parts, part_count))
        }));
    } else {
        let mut by_scheme = BTreeMap::<_, Vec<_>>::new();
        for base in &info.bases {
            by_scheme.entry(&base.scheme).or_default().push(base);
        }
        lines.extend(by_scheme.iter().map(|(scheme, parts)| {
            let count = parts.len().div_ceil(part_count);
            format!("{count} {scheme}: {}", base_totals(parts, part_count))
        }));
    }
    lines.join("\n  ")
}

/// None is empty.
fn parts_of_each_base(info: &FilterInfo) -> Vec<Vec<&BaseInfo>> {
    let mut bases: Vec<Vec<&BaseInfo>> = Vec::new();
    for part in &info.bases {
        let lacks_it = |parts: &&mut Vec<&BaseInfo>| {
            parts.len() < info.part_count as usize
                && parts[0].source_uid == part.source_uid
                && parts[0].scheme == part.scheme
                && parts[0].window == part.window
        };
        match bases.iter_mut().find(lacks_it) {
            Some(parts) => parts.push(part),
            None => bases.push(vec![part]),
        }
    }
    bases
}

fn base_totals(bases: &[&BaseInfo], part_count: usize) -> String {
    let bytes = bases.iter().map(|base| base.size_bytes).fold(0, u64::saturating_add);
    let count = bases.iter().map(|base| base.estimated_count).fold(0, u64::saturating_add);
    // A key is asked of only one part.
    let rate = combined_rate(bases.iter().map(|base| base.estimated_fp_rate / part_count as f64));
    format!("{}, {}", ByteSize(bytes), fullness(count, rate))
}

/// A header, and one line a filter.
pub fn table(filters: &[FilterInfo]) -> String {
    use Align::{Left, Right};
    let header = [
        ("NAME", Left),
        ("COUNT", Right),
        ("CAPACITY", Right),
        ("SIZE", Right),
        ("PARTS", Right),
        ("CURRENT RATE", Left),
    ];
    let row = |info: &FilterInfo| {
        let name = info.name.clone();
        let capacity = or_dash(info.spec.capacity.map(HumanCount));
        let parts = info.part_count.to_string();
        if info.damage.is_some() {
            return [name, "-".into(), capacity, "-".into(), parts, "DAMAGED".into()];
        }
        let count = HumanCount(info.estimated_count);
        let size = ByteSize(info.size_bytes);
        [name, count.to_string(), capacity, size.to_string(), parts, current_rate(info)]
    };
    let is_any_sharded = filters.iter().any(|info| info.part_count > 1);
    columns_without((!is_any_sharded).then_some("PARTS"), header, filters.iter().map(row))
}

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

pub fn columns<const N: usize>(
    header: [(&str, Align); N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    columns_without(None, header, rows)
}

/// Leaves out the column with the heading `hidden`.
pub fn columns_without<const N: usize>(
    hidden: Option<&str>,
    header: [(&str, Align); N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = [header.map(|(name, _)| name.to_owned())].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].len()).max().unwrap_or_default()
    });
    let line = |row: &[String; N]| {
        let cells: [String; N] = std::array::from_fn(|column| {
            let cell = &row[column];
            let width = widths[column];
            match header[column].1 {
                Align::Left if column + 1 == N => cell.clone(),
                Align::Left => format!("{cell:width$}"),
                Align::Right => format!("{cell:>width$}"),
            }
        });
        let shown = cells.into_iter().zip(header).filter(|(_, (name, _))| hidden != Some(name));
        shown.map(|(cell, _)| cell).collect::<Vec<_>>().join("  ")
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A table's cell.
pub fn or_dash(value: Option<impl ToString>) -> String {
    shown(value).unwrap_or_else(|| "-".into())
}

fn current_rate(info: &FilterInfo) -> String {
    let rate = rate(info.estimated_fp_rate);
    if info.over_capacity { format!("{rate} ({})", excess(base_count(info))) } else { rate }
}

/// In UTC.
fn time(time: SystemTime) -> String {
    let mut text = String::new();
    // The formatter fails after the year 9999, and panics before 1970.
    match write!(text, "{}", humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH))) {
        Ok(()) => text,
        Err(_) => "after the year 9999".into(),
    }
}

fn shown(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn rates_keep_three_digits_at_any_size() {
        let rates = [0.0, 0.01, 0.012_345, 0.999_9, 1e-7, 1.234_5e-12].map(super::rate);
        assert_eq!(rates, ["0", "0.01", "0.0123", "1", "1e-7", "1.23e-12"]);
    }
}
