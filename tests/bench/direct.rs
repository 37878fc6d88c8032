//! How many reviews a webhook answers when it is called directly, over TLS and HTTP/1.1.

use hyper::body::Bytes;
use serde_json::{Value, json};

use super::{
    measure::{flood_expecting, heading, interleave, processor_time},
    peers::{self, AllowAll, Opa},
    subjects::{RULES, Subject, conditions, parts},
};
use crate::harness::{Cluster, Options};

const CONNECTIONS: u8 = 16;
const ROUNDS: usize = 7;
const REPAIR: &str = "- {name: kept, freeze: {path: /status/owner}, action: Repair}";

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn throughput() {
    heading("Direct reviews");
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let opa = Opa::start(&cluster);
    let allow_all = AllowAll::start();
    let space = cluster.space("bench");
    let small = json!({"status": {"owner": "a"}});
    let large = json!({"spec": {"parts": parts(300)}, "status": {"owner": "a", "conditions": conditions(60)}});
    println!("{CONNECTIONS} connections, median of {ROUNDS} rounds");

    for (kind, patch, scale) in [("Small", small, 10), ("Large", large, 2)] {
        // The reviews are the API server's own.
        let subject = Subject::with(&space, kind, &patch);
        peers::register(&cluster, &subject, &allow_all.endpoint);
        cluster.await_configurations();
        let review_of = |status: Value| {
            subject.try_write(&json!({"status": status})).ok();
            let text = String::from_utf8(allow_all.seen().last_review.into()).unwrap();
            Bytes::from(text.replace(r#""dryRun":true"#, r#""dryRun":false"#))
        };
        let [healthy, stale, repaired] =
            [json!({"step": 1}), json!({"observedGeneration": 0}), json!({"step": 1, "owner": "b"})].map(review_of);
        space.in_force([&subject.guard(&space, &format!("{RULES}{REPAIR}"))]);
        let [mutating, validating] = ["mutating", "validating"].map(|phase| subject.entries(&cluster, phase).remove(0));

        for (answer, review, entry, expected) in [
            ("passes", healthy, &validating, r#""allowed":true"#),
            ("is refused", stale, &validating, r#""allowed":false"#),
            ("is repaired", repaired, &mutating, "JSONPatch"),
        ] {
            // A faster arm gets more reviews, so that all run for about as long.
            let arms = [(&opa.endpoint, 5, expected), (entry, 50, expected), (&allow_all.endpoint, 100, "allowed")];
            let before = processor_time(fencepost.process.id());
            let mut sent = [0; 3];
            let per_review: [_; 3] = interleave(ROUNDS, |arm| {
                let (endpoint, times, expected) = arms[arm];
                let reviews = times * scale * u32::from(CONNECTIONS);
                sent[arm] += reviews;
                flood_expecting(&vec![endpoint; CONNECTIONS.into()], &review, times * scale, expected) / reviews
            });
            let used = processor_time(fencepost.process.id()).saturating_sub(before) / sent[1];
            let [opa, own, most] = per_review.each_ref().map(|samples| 1e3 / samples.median());
            println!(
                "{:6} bytes, {answer:11}: OPA {opa:5.0}/s, Fencepost {own:5.0}/s ({:4.1}x, {used:.0?} of processor time), \
                 allow-everything {most:5.0}/s",
                review.len(),
                own / opa,
            );
        }
    }
}
