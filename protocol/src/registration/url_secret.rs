//! The secret in each entry's URL, by which the webhook knows that a call comes from the API server.
//!
//! A path is `/s.SINCE.PREVIOUS.SIGNATURE/ROUTE`. The signature covers the rest, so one entry's URL opens no other.
//! The API server shows the URL to a writer whose call fails, so the secrets are good only for a period.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::key::{SIGNATURE_BYTES, SigningKey};

/// The most that a secret adds to a path.
pub(super) const LENGTH: usize = "/s.1800000000.1800000000.".len() + 2 * SIGNATURE_BYTES;
const PURPOSE: &str = "url";
/// A period ends after this long, since no replica notices an outage of the network in front of it.
const LIFETIME: SignedDuration = SignedDuration::from_hours(1);
/// A period ends this long after a replica has come up. Until the Service sends it calls, they can still fail.
const SETTLING: SignedDuration = SignedDuration::from_secs(10);

/// The time for which one set of secrets is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period {
    /// When it began, in seconds since 1970.
    since: u32,
    /// When the period that it replaced had begun.
    previous: u32,
}

impl Period {
    /// The period of URLs without a secret, which release 0.1 wrote and needs.
    pub const UNSIGNED: Self = Self { since: 0, previous: 0 };

    /// Begins a period that replaces none.
    pub fn first(now: Timestamp) -> Self {
        let since = now.as_second().try_into().unwrap_or(u32::MAX);
        Self { since, previous: since }
    }

    /// Begins the period after this one.
    #[must_use]
    pub fn next(self, now: Timestamp) -> Self {
        Self { since: Self::first(now).since.max(self.since.saturating_add(1)), previous: self.since }
    }

    /// Says when this period must end. `recovered` is when a replica last came up, or got over a failed call.
    ///
    /// URLs get their first secret only after that, because it shows that the webhook knows of secrets.
    pub fn end(self, recovered: Option<Timestamp>) -> Option<Timestamp> {
        let after_outage = recovered.and_then(|time| time.checked_add(SETTLING).ok());
        // The start of a period is rounded down to a second.
        let after_outage = after_outage.filter(|end| end.as_second() > self.since.into());
        after_outage.into_iter().chain((self != Self::UNSIGNED).then(|| self.start() + LIFETIME)).min()
    }

    /// Whether a URL of the period `used` is good while this one is published. A later one is: a watch can lag.
    pub fn admits(self, used: Self, now: Timestamp) -> bool {
        used.since >= self.since
            || (used.since == self.previous && now < self.start() + crate::Timings::get().url_grace)
    }

    fn start(self) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_secs(self.since.into())
    }

    /// Puts this period's secret before a route's path.
    pub fn sign(self, key: &SigningKey, route: &str) -> String {
        if self == Self::UNSIGNED {
            return route.to_owned();
        }
        format!("/s.{}.{}.{}{route}", self.since, self.previous, key.sign(PURPOSE, &self.signed_text(route)))
    }

    fn signed_text(self, route: &str) -> String {
        format!("{}.{}{route}", self.since, self.previous)
    }
}

/// The path of a call or of an entry, in its parts. It has no `Debug`.
#[derive(Clone, Copy)]
pub struct UrlPath<'a> {
    /// The period that it claims to be of.
    pub period: Period,
    signature: &'a str,
    /// All that follows the secret.
    pub route: &'a str,
}

impl<'a> UrlPath<'a> {
    /// Reads a path, or a whole URL.
    pub fn parse(text: &'a str) -> Self {
        let path = text.strip_prefix("https://").map_or(text, |rest| rest.find('/').map_or("", |at| &rest[at..]));
        Self::signed(path).unwrap_or(Self { period: Period::UNSIGNED, signature: "", route: path })
    }

    fn signed(path: &'a str) -> Option<Self> {
        let rest = path.strip_prefix("/s.")?;
        let (secret, route) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (since, secret) = secret.split_once('.')?;
        let (previous, signature) = secret.split_once('.')?;
        Some(Self { period: Period { since: since.parse().ok()?, previous: previous.parse().ok()? }, signature, route })
    }

    /// Whether `key` has made this path. Every key makes the same paths without a secret.
    pub fn is_from(&self, key: &SigningKey) -> bool {
        self.period == Period::UNSIGNED || key.has_signed(PURPOSE, &self.period.signed_text(self.route), self.signature)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    #[test]
    fn a_secret_fits_only_its_key_its_route_and_its_period() {
        let [key, other] = [b"a", b"b"].map(|bytes| SigningKey::new(bytes).unwrap());
        let path = Period::first(at(0)).sign(&key, "/jobs/update");
        assert_eq!(path.len(), LENGTH + "/jobs/update".len());
        for text in [path.clone(), format!("https://127.0.0.1:1{path}")] {
            let parsed = UrlPath::parse(&text);
            assert_eq!((parsed.route, parsed.is_from(&key), parsed.is_from(&other)), ("/jobs/update", true, false));
        }
        let cut = format!("{}/jobs/update", &path[..LENGTH - 30]);
        for forged in [path.replace("update", "create"), path.replacen("s.18", "s.19", 1), cut] {
            assert!(!UrlPath::parse(&forged).is_from(&key), "{forged}");
        }
    }

    #[test]
    fn only_the_period_before_stays_good_and_only_for_a_minute() {
        let first = Period::UNSIGNED.next(at(0));
        let second = first.next(at(10));
        let third = second.next(at(20));
        let admitted = |now| [Period::UNSIGNED, first, second, third].map(|used| second.admits(used, at(now)));
        assert_eq!([admitted(69), admitted(70)], [[false, true, true, true], [false, false, true, true]]);
        assert!(first.admits(Period::UNSIGNED, at(59)) && !Period::first(at(0)).admits(Period::UNSIGNED, at(0)));
    }

    #[test]
    fn a_period_ends_soon_after_an_outage_or_after_an_hour() {
        let period = Period::first(at(0));
        for (recovered, expected) in [(None, 3600), (Some(-10), 3600), (Some(-9), 1), (Some(100), 110)] {
            assert_eq!(period.end(recovered.map(at)), Some(at(expected)), "{recovered:?}");
        }
        assert_eq!([None, Some(at(0))].map(|recovered| Period::UNSIGNED.end(recovered)), [None, Some(at(10))]);
    }
}
