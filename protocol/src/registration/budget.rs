//! Decides which guards have room in the webhook configurations, each of which is one object in etcd.

use super::{Endpoint, Entry, Install, Phase, url_secret};

/// The most that a configuration may take. By default, etcd refuses a write of more than 1,536 KiB.
const LIMIT: usize = 1408 << 10;
/// New guards stop here, which leaves room to edit the registered ones.
const LIMIT_FOR_NEW: usize = 1280 << 10;
/// What `managedFields` hold for one entry, apart from its name.
const MANAGED_FIELDS: usize = 512;

/// What one guard asks of the configurations.
#[derive(Debug)]
pub struct Demand<'a> {
    /// The entries that it should have.
    pub wanted: Vec<&'a Entry>,
    /// The entries that it has now.
    pub stored: Vec<&'a Entry>,
    /// Whether it was Ready. Such a guard keeps its priority after someone has emptied the configurations.
    pub was_ready: bool,
}

/// Which of a guard's entries there is room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    /// The wanted entries fit.
    Wanted,
    /// Only the stored entries fit.
    Stored,
    /// The guard gets no entries.
    None,
}

/// What the size of an entry depends on, apart from the entry.
#[derive(Debug)]
pub struct Budget<'a> {
    /// Where Fencepost is installed.
    pub install: &'a Install,
    /// How the API server reaches the webhook.
    pub endpoint: &'a Endpoint,
    /// The bytes of the CA bundle, which every entry holds.
    pub bundle: usize,
    /// The bytes of the current CA. A rotation puts a second one beside it, and no guard may grow into that room.
    pub ca: usize,
}

/// An upper estimate of what some entries take in one configuration, without their CA bundles.
#[derive(Clone, Copy, Default)]
struct Size {
    bytes: usize,
    entries: usize,
}

impl Size {
    fn with_bundle(self, bundle: usize) -> usize {
        self.bytes + self.entries * bundle
    }
}

/// A size for each of the two configurations.
type Sizes = [Size; 2];

impl Budget<'_> {
    /// Shares out the room that the `fixed` entries leave. `demands` has the oldest guard first.
    ///
    /// Stored entries come first, then edits of registered guards, and then new guards.
    pub fn allot(&self, fixed: &[Entry], demands: &[Demand<'_>]) -> Vec<Room> {
        let in_rotation = self.bundle.max(2 * self.ca);
        let wanted: Vec<_> = demands.iter().map(|demand| self.sizes(&demand.wanted)).collect();
        let mut used = self.sizes(&fixed.iter().collect::<Vec<_>>());
        let mut held = vec![(Room::None, Sizes::default()); demands.len()];

        for (index, demand) in demands.iter().enumerate() {
            let stored = self.sizes(&demand.stored);
            let grows =
                (0..2).any(|at| wanted[index][at].with_bundle(self.bundle) > stored[at].with_bundle(self.bundle));
            let (room, sizes) = if grows { (Room::Stored, stored) } else { (Room::Wanted, wanted[index]) };
            if !demand.stored.is_empty()
                && let Some(total) = exchange(used, Sizes::default(), sizes, self.bundle, LIMIT)
            {
                (used, held[index]) = (total, (room, sizes));
            }
        }
        for (registered, limit) in [(true, LIMIT), (false, LIMIT_FOR_NEW)] {
            for (index, demand) in demands.iter().enumerate() {
                if registered == (demand.was_ready || !demand.stored.is_empty())
                    && let Some(total) = exchange(used, held[index].1, wanted[index], in_rotation, limit)
                {
                    (used, held[index]) = (total, (Room::Wanted, wanted[index]));
                }
            }
        }
        held.into_iter().map(|(room, _)| room).collect()
    }

    /// JSON is longer than the protobuf that etcd holds.
    fn sizes(&self, entries: &[&Entry]) -> Sizes {
        [Phase::Mutating, Phase::Validating].map(|phase| {
            let entries = Entry::of_phase(entries, phase);
            let bytes = entries.iter().map(|entry| {
                let rendered = entry.render(self.install, self.endpoint, None).to_string();
                rendered.len() + url_secret::LENGTH + entry.name.len() + MANAGED_FIELDS
            });
            Size { bytes: bytes.sum(), entries: entries.len() }
        })
    }
}

/// Returns `used` with `new` in place of `old`, unless a configuration would grow to more than `limit`.
fn exchange(used: Sizes, old: Sizes, new: Sizes, bundle: usize, limit: usize) -> Option<Sizes> {
    let total = [0, 1].map(|at| Size {
        bytes: used[at].bytes - old[at].bytes + new[at].bytes,
        entries: used[at].entries - old[at].entries + new[at].entries,
    });
    (0..2).all(|at| total[at].with_bundle(bundle) <= limit.max(used[at].with_bundle(bundle))).then_some(total)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{guard::FailurePolicy, registration::Route};

    /// Each guard has one entry. It is given by the KiB that it has stored, or 0, and the KiB that it wants.
    fn allot(guards: &[(usize, usize)], ca_kib: usize, cas: usize) -> Vec<Room> {
        let entry = |kib: usize| {
            let entry = Entry::new(Phase::Validating, "a", Route::Strip, FailurePolicy::Fail);
            (kib > 0).then(|| entry.only_if("a", "a".repeat(kib << 10)))
        };
        let entries: Vec<_> = guards.iter().map(|(stored, wanted)| (entry(*stored), entry(*wanted))).collect();
        let demands: Vec<_> = entries
            .iter()
            .map(|(stored, wanted)| Demand {
                wanted: wanted.iter().collect(),
                stored: stored.iter().collect(),
                was_ready: false,
            })
            .collect();
        let install = Install { namespace: "fencepost".into(), controller: "controller".into() };
        let endpoint = Endpoint::Service("webhook".into());
        let ca = ca_kib << 10;
        Budget { install: &install, endpoint: &endpoint, bundle: cas * ca, ca }.allot(&[], &demands)
    }

    #[test]
    fn stored_entries_come_first_then_edits_and_then_the_older_guard() {
        use Room::{None, Stored, Wanted};
        for (guards, expected) in [
            (vec![(0, 700), (0, 700), (0, 100)], vec![Wanted, None, Wanted]),
            (vec![(0, 700), (700, 700)], vec![None, Wanted]),
            (vec![(0, 500), (600, 900)], vec![None, Wanted]),
            (vec![(600, 750), (600, 600)], vec![Wanted, Wanted]),
            (vec![(600, 900), (600, 600)], vec![Stored, Wanted]),
            (vec![(0, 700), (700, 100)], vec![Wanted, Wanted]),
            (vec![(750, 750), (750, 750)], vec![Wanted, None]),
        ] {
            assert_eq!(allot(&guards, 1, 1), expected, "{guards:?}");
        }
    }

    #[test]
    fn a_second_ca_displaces_no_guard() {
        let admitted = allot(&[(0, 1); 400], 2, 1).into_iter().filter(|room| *room == Room::Wanted).count();
        assert!((200..400).contains(&admitted), "{admitted}");
        assert_eq!(allot(&vec![(1, 1); admitted], 2, 2), vec![Room::Wanted; admitted]);
    }
}
