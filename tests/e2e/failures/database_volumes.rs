//! An operator deletes the volumes beyond its database's replica count, and takes that count from a stale cache.

use super::story::{Story, sends};
use crate::harness::yaml;

#[test]
pub(super) fn a_volume_in_use_is_kept_and_one_that_is_scaled_away_is_not() {
    let story = Story {
        title: "Stale delete: a database loses a volume that it uses",
        setting: "It went from 2 replicas to 1 and back. The operator's cache still says 1.",
        example: "database-volumes",
        change: None,
    };
    story.play([false, true], |space, _| {
        let operator = space.api.as_user("system:serviceaccount:databases:operator");
        let database = space.create("widgets", "db", &yaml("spec: {replicas: 2}"));
        let second_volume = || space.volume_claim("data-db-1", "example.com/database: db").by(&operator);

        let volume = second_volume();
        database.patch("spec: {replicas: 1}").ok();
        volume.delete().ok();
        volume.gone();

        database.patch("spec: {replicas: 2}").ok();
        let volume = second_volume();
        sends("deletes the second replica's volume", &volume.delete());
        let replicas = database.get()["spec"]["replicas"].take();
        let kept = volume.is_live();
        (kept, format!("{replicas} replicas, and the second one's volume is {}", if kept { "kept" } else { "deleted" }))
    });
}
