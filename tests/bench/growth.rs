//! What ten times as much costs.

use hyper::body::Bytes;
use serde_json::json;

use super::{
    jobs::start_all,
    measure::{Samples, flood, heading, in_parallel, interleave, timed},
    subjects::{RULES, Subject, UNFILTERED_RULE, complete, conditions, job_space, parts},
};
use crate::harness::{Cluster, Options};

const LIST_RULE: &str = "- {name: in-order, monotonic: {path: /status/conditions/(type)/lastTransitionTime}}";

fn compare(what: &str, [small, large]: &[Samples; 2]) {
    let small = small.median();
    let large = large.median();
    println!("{what:60} {small:9.3} ms to {large:9.3} ms  {:.1}x", large / small);
}

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn status_guards() {
    heading("Growth of status writes");
    let cluster = Cluster::start(Options { durable: true, ..Options::default() });
    let _fencepost = cluster.run_local();
    let space = cluster.space("bench");
    let padded = |kind, count| Subject::with(&space, kind, &json!({"spec": {"parts": parts(count)}}));
    let listed = |kind, count| Subject::with(&space, kind, &json!({"status": {"conditions": conditions(count)}}));

    for (what, mut subjects, rule) in [
        ("object size", [padded("Small", 150), padded("Large", 2000)], UNFILTERED_RULE),
        ("a list of 20 to 200", [listed("Short", 20), listed("Long", 200)], LIST_RULE),
    ] {
        space.in_force(&subjects.each_ref().map(|subject| subject.guard(&space, &format!("{RULES}{rule}"))));
        for subject in &mut subjects {
            subject.try_stale().refused("Conflict", "not-older");
            subject.beat();
        }
        let reviews = subjects.each_ref().map(|subject| subject.review(&space));
        let entries = subjects.each_ref().map(|subject| subject.entries(&cluster, "validating").remove(0));
        println!("{what}: reviews of {:?} bytes", reviews.each_ref().map(Bytes::len));
        compare("  a write", &interleave(100, |arm| subjects[arm].beat()));
        compare("  a direct review", &interleave(20, |arm| flood(&[&entries[arm]], &reviews[arm], 20) / 20));
    }

    let mut subjects = ["Single", "Tenfold"].map(|kind| Subject::new(&space, kind));
    let targets = [&subjects[0]].into_iter().chain([&subjects[1]; 10]);
    space.in_force(&targets.map(|subject| subject.guard(&space, RULES)).collect::<Vec<_>>());
    compare("1 to 10 guards on one kind, a write", &interleave(200, |arm| subjects[arm].beat()));
}

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn jobs() {
    heading("Growth of Jobs");
    let cluster = Cluster::start(Options { durable: true, ..Options::default() });
    let _fencepost = cluster.run_local();
    let run = |count| {
        let space = job_space(&cluster, "bench");
        space.job_guard("{}");
        let (took, ()) = timed(|| {
            start_all(&space, count);
            in_parallel(count, |index| {
                let job = space.handle(space.object("jobs", &format!("job-{index}")).get());
                complete(&space.api, &job);
                job.settles_as("Succeeded");
            });
        });
        Samples(vec![took])
    };
    compare("50 to 500 Jobs, from the first create until all are settled", &[50, 500].map(run));
}
