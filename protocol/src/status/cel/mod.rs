//! A StatusGuard's rules as CEL: the [`prefilter`] of its entries, and its [`export`] as native policies.

pub mod export;
pub(crate) mod prefilter;
pub(crate) mod quiet_filter;
pub(crate) mod violated;
