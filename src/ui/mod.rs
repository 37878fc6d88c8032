//! What the commands show and ask at a terminal.

pub(crate) mod confirm;
pub(crate) mod duration;
pub(crate) mod output;
pub(crate) mod progress;
pub(crate) mod show_values;
