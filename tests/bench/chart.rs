//! A bar chart in SVG.

use std::fmt::Write;

const ROW: usize = 26;
const LONGEST_BAR: f64 = 280.0;

/// One bar for each time in milliseconds, with its ratio to the first.
pub fn bars(title: &str, times: &[(&str, f64)]) -> String {
    let longest = times.iter().map(|(_, time)| *time).fold(0.0, f64::max);
    let mut rows = String::new();
    for (index, (name, time)) in times.iter().enumerate() {
        let top = 40 + index * ROW;
        let width = time / longest * LONGEST_BAR;
        let ratio = time / times[0].1;
        let colour = if name.starts_with("Fencepost") { "#0969da" } else { "#afb8c1" };
        writeln!(
            rows,
            r#"<g transform="translate(270 {top})"><text x="-8" y="14" text-anchor="end">{name}</text><rect width="{width:.0}" height="18" fill="{colour}"/><text x="{width:.0}" dx="8" y="14">{time:.2} ms, {ratio:.2}x</text></g>"#
        )
        .unwrap();
    }
    let height = 48 + times.len() * ROW;
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="12" y="24" font-weight="bold">{title}</text>
{rows}</svg>
"#
    )
}
