//! An operator deletes the volumes beyond its database's replica count, and takes that count from a stale cache.

use super::{both_ways, say, tell};
use crate::harness::yaml;

#[test]
fn a_volume_in_use_is_kept_and_one_that_is_scaled_away_is_not() {
    let title = "Stale delete: a database went from 2 replicas to 1 and back, and the operator's cache still says 1";
    let endings = both_ways("database-volumes", title, |space| {
        let operator = space.api.as_user("system:serviceaccount:databases:operator");
        let database = space.create("widgets", "db", &yaml("spec: {replicas: 2}"));
        let second_volume = || space.volume_claim("data-db-1", "example.com/database: db").by(&operator);

        let volume = second_volume();
        database.patch("spec: {replicas: 1}").ok();
        assert!(tell("at 1 replica, it deletes the volume data-db-1", &volume.delete()));
        volume.gone();

        database.patch("spec: {replicas: 2}").ok();
        let volume = second_volume();
        tell("back at 2 replicas, it deletes the new data-db-1", &volume.delete());
        let kept = volume.is_live();
        say(if kept { "the second replica keeps its volume" } else { "the second replica's volume is lost" });
        kept
    });
    assert_eq!(endings, [false, true]);
}
