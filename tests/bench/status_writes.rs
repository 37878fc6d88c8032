//! What a status write costs through the API server.

use std::fs;

use super::{
    chart,
    measure::{Samples, heading, interleave},
    peers::{self, AllowAll, Opa},
    subjects::{RULES, Subject, UNFILTERED_RULE},
};
use crate::harness::{Cluster, Options, once_kind_is_loaded, repository};

const ROUNDS: usize = 3000;
const ARMS: [&str; 8] = [
    "unguarded",
    "the same rules as native policies",
    "Fencepost, exported as policies",
    "Fencepost, pre-filtered",
    "allow-everything webhook",
    "allow-everything behind the pre-filter",
    "Fencepost, reaching the webhook",
    "OPA",
];

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn latency() {
    heading("Status writes");
    let cluster = Cluster::start(Options { durable: true, mutating_policies: true, ..Options::default() });
    let fencepost = cluster.run_local();
    let opa = Opa::start(&cluster);
    let allow_all = AllowAll::start();
    let space = cluster.space("bench");
    let mut subjects = ["Unguarded", "Policed", "Exported", "Filtered", "Allowed", "Mirrored", "Reviewed", "Queried"]
        .map(|kind| Subject::new(&space, kind));
    let [unguarded, policed, exported, filtered, allowed, mirrored, reviewed, queried] = &subjects;
    space.in_force(&[filtered.guard(&space, RULES), reviewed.guard(&space, &format!("{RULES}{UNFILTERED_RULE}"))]);
    peers::admission_policies(&space, policed);
    space.export(&exported.guard_spec(RULES)).unwrap();
    peers::register(&cluster, allowed, &allow_all.endpoint);
    peers::mirror(&cluster, reviewed, mirrored, &allow_all.endpoint);
    peers::register(&cluster, queried, &opa.endpoint);
    cluster.await_configurations();
    space.await_policies();
    for subject in [policed, exported, filtered] {
        assert_eq!(once_kind_is_loaded(|| subject.try_unfenced()).code, 409, "{}", subject.resource);
    }

    for subject in [unguarded, allowed, mirrored] {
        subject.try_stale().ok();
        subject.try_unfenced().ok();
    }
    for (subject, reason) in [
        (policed, "Invalid"),
        (exported, "Forbidden"),
        (filtered, "Conflict"),
        (reviewed, "Conflict"),
        (queried, "Conflict"),
    ] {
        subject.try_stale().refused(reason, "not-older");
    }
    let calls = || (fencepost.metric("fencepost_reviews_total", ""), allow_all.seen().calls);
    for (subject, expected) in subjects.iter_mut().zip([(0, 0), (0, 0), (0, 0), (0, 0), (0, 1), (0, 1), (1, 0), (0, 0)])
    {
        subject.beat();
        let before = calls();
        subject.beat();
        let after = calls();
        assert_eq!((after.0 - before.0, after.1 - before.1), expected, "calls for {}", subject.resource);
    }
    assert_eq!(allow_all.seen().last_version, Some(http::Version::HTTP_11), "set DISABLE_HTTP2, as `make bench` does");

    let samples: [_; ARMS.len()] = interleave(ROUNDS, |arm| subjects[arm].beat());
    let medians = samples.each_ref().map(Samples::median);
    let [unguarded, _, _, _, allowed, mirrored, reviewed, _] = medians;
    println!("{ROUNDS} writes for each arm, reviews of {} bytes", allow_all.seen().last_review.len());
    for (name, samples) in ARMS.iter().zip(&samples) {
        println!("{name:40} {samples}  {:.3}x unguarded", samples.median() / unguarded);
    }
    println!("reaching the webhook: {:.3}x allow-everything", reviewed / allowed);
    println!("reaching the webhook: {:.3}x allow-everything behind the pre-filter", reviewed / mirrored);
    let bars: Vec<_> = ARMS.into_iter().zip(medians).collect();
    fs::write(repository("docs/performance.svg"), chart::bars("A status write through the API server, median", &bars))
        .unwrap();

    drop(fencepost);
    let [_, _, _, filtered, ..] = &mut subjects;
    filtered.beat();
    filtered.try_stale().refused("InternalError", "failed calling webhook");
    println!("with the webhook down, a healthy write succeeds and a stale one fails");
}
