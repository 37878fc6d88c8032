//! Plays a failure without Fencepost and with it, and tells what happens in the lines that `make demo` shows.
//!
//! The lines go to standard error, because the test runner writes its own to standard output. They have colour on a
//! terminal, unless `NO_COLOR` is set.

use std::fmt::{Debug, Display};

use anstream::eprintln;
use clap::builder::styling::{AnsiColor, Style};
use serde_json::Value;

use crate::harness::{Reply, Space};

pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
const INTERVENTION: Style = AnsiColor::Cyan.on_default();
const FAINT: Style = Style::new().dimmed();

pub struct Story {
    pub title: &'static str,
    /// What has happened before the first line.
    pub setting: &'static str,
    /// The file in manifests/examples that has the guards.
    pub example: &'static str,
    /// What the operator must do for the guards to work, if anything.
    pub change: Option<&'static str>,
}

impl Story {
    /// Plays both ways, and asserts the two `endings`. `play` returns its ending, and says what it has read back from
    /// the API server.
    #[track_caller]
    pub fn play<T: Debug + PartialEq>(&self, endings: [T; 2], play: impl Fn(&Space<'_>, bool) -> (T, String)) {
        eprintln!("{BOLD}{}{BOLD:#}\n{}\n", self.title, self.setting);
        for (guarded, expected) in [false, true].into_iter().zip(endings) {
            if guarded {
                let change = self.change.unwrap_or("the operator is unchanged");
                eprintln!("  With Fencepost {FAINT}({change}){FAINT:#}");
                line(FAINT, "guard", format_args!("manifests/examples/{}.yaml", self.example));
            } else {
                eprintln!("  Without Fencepost");
            }
            let (ending, stored) = play(&super::space(self.example, guarded), guarded);
            let (style, verdict) = if guarded && ending == expected { (GOOD, "right") } else { (BAD, "wrong") };
            line(style, "stored", format_args!("{stored:<56} {verdict}"));
            assert_eq!(ending, expected, "{}", self.title);
        }
    }
}

fn line(style: Style, label: &str, text: impl Display) {
    eprintln!("    {style}{label:<10} {text}{style:#}");
}

/// Tells what the operator does.
pub fn operator(does: impl Display) {
    line(Style::new(), "operator", does);
}

/// Tells what Fencepost has been seen to do.
pub fn fencepost(does: impl Display) {
    line(INTERVENTION, "Fencepost", does);
}

/// Tells of a write by the operator, and of any rule that the answer names. Returns whether the write succeeded.
#[track_caller]
pub fn sends(does: &str, reply: &Reply) -> bool {
    operator(does);
    let rule_in = |text: &str| Some(text.split_once(", rule \"")?.1.split('"').next()?.to_owned());
    if !reply.is_ok() {
        let rule = rule_in(reply.message()).unwrap_or_else(|| panic!("no rule has refused this: {}", reply.message()));
        let reason = reply.body["reason"].as_str().unwrap();
        fencepost(format_args!("refuses that with {} {reason} (rule {rule})", reply.code));
    }
    for rule in reply.warnings.iter().filter(|it| it.contains("\"repaired: ")).filter_map(|it| rule_in(it)) {
        fencepost(format_args!("repairs that write (rule {rule})"));
    }
    reply.is_ok()
}

/// A value as people write it, with no quotes.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => "none".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Some fields of an object, as in `ok: true, reason: none`.
pub fn fields(object: &Value, names: &[&str]) -> String {
    names.iter().map(|name| format!("{name}: {}", plain(&object[name]))).collect::<Vec<_>>().join(", ")
}
