//! A bar chart of ratios, as SVG.

use crate::report::round;

const COLOURS: [&str; 3] = ["#d55e00", "#0072b2", "#56b4e9"];
const WIDTH: f64 = 760.0;
const LEFT: f64 = 170.0;
const TOP: f64 = 56.0;
const BAR: f64 = 10.0;
const GROUP: f64 = 4.0 * BAR;

/// A group of bars for each row, with lines at 1 and at 10. Text is not escaped.
pub fn svg(title: &str, legend: [&str; 3], rows: &[(&str, [f64; 3])]) -> String {
    let most = rows.iter().flat_map(|(_, ratios)| *ratios).fold(10.0, f64::max);
    let length = |ratio: f64| (ratio / most * (WIDTH - LEFT - 50.0)).round();
    let bottom = TOP + GROUP * rows.len() as f64;
    let height = bottom + 20.0;
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif">"#
        ),
        rectangle(0.0, 0.0, WIDTH, height, "white"),
        text(LEFT, 20.0, 14, "start", title),
    ];
    for (at, (name, colour)) in legend.into_iter().zip(COLOURS).enumerate() {
        let x = LEFT + 190.0 * at as f64;
        parts.extend([
            rectangle(x, 32.0, BAR, BAR, colour),
            text(x + 15.0, 41.0, 12, "start", name),
        ]);
    }
    for ratio in [1.0, 10.0] {
        let x = LEFT + length(ratio);
        parts.push(rectangle(x, TOP - 4.0, 1.0, bottom - TOP + 4.0, "#bbbbbb"));
        parts.push(text(x, bottom + 13.0, 12, "middle", &format!("{ratio}x")));
    }
    for (row, (name, ratios)) in rows.iter().enumerate() {
        let top = TOP + GROUP * row as f64;
        parts.push(text(LEFT - 8.0, top + 2.0 * BAR, 12, "end", name));
        for (at, (&ratio, colour)) in ratios.iter().zip(COLOURS).enumerate() {
            let y = top + BAR * at as f64;
            parts.push(rectangle(LEFT, y, length(ratio), BAR - 1.0, colour));
            parts.push(text(LEFT + length(ratio) + 4.0, y + BAR - 2.0, 9, "start", &round(ratio)));
        }
    }
    parts.join("\n") + "\n</svg>\n"
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> String {
    format!(r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>"#)
}

fn text(x: f64, y: f64, size: u8, anchor: &str, text: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" font-size="{size}" text-anchor="{anchor}">{text}</text>"#)
}
