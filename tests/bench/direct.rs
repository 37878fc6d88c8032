//! How many reviews a webhook answers when it is called directly, over TLS and HTTP/1.1.

use super::{
    measure::{flood, heading, interleave, peak_memory, processor_time},
    peers::{self, AllowAll, Opa},
    subjects::{RULES, Subject},
};
use crate::harness::{Cluster, Direct, Options, Protocol};

const CONNECTIONS: u8 = 16;
const ROUNDS: usize = 10;

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn throughput() {
    heading("Direct reviews");
    let cluster = Cluster::start(Options::default());
    let (fencepost, opa, allow_all) = (cluster.run_local(), Opa::start(&cluster), AllowAll::start());
    let space = cluster.space("bench");
    let mut subject = Subject::new(&space, "Reviewed");

    // The reviews are the API server's own.
    peers::register(&cluster, &subject, &allow_all.endpoint);
    cluster.await_configurations();
    subject.beat();
    let healthy = allow_all.seen().last_review;
    subject.try_stale().ok();
    let stale = allow_all.seen().last_review;

    space.in_force([&subject.guard(&space, RULES)]);
    let entry = subject.entries(&cluster, "validating").remove(0);
    for endpoint in [&opa.endpoint, &entry] {
        let answer = Direct::connect(endpoint, Protocol::Http1).send(stale.clone()).ok();
        assert_eq!(answer["response"]["allowed"], false, "{answer}");
    }

    // A faster arm gets more reviews, so that all run for about as long.
    let arms =
        [("OPA", &opa.endpoint, 50), ("Fencepost", &entry, 600), ("allow-everything", &allow_all.endpoint, 1000)];
    let processes = [&opa.process, &fencepost.process];
    let (before, mut sent) = (processes.map(|process| processor_time(process.id())), [0; 3]);
    let per_review: [_; 3] = interleave(ROUNDS, |arm| {
        let (_, endpoint, times) = arms[arm];
        let reviews = times * u32::from(CONNECTIONS);
        sent[arm] += reviews;
        flood(&vec![endpoint; CONNECTIONS.into()], &healthy, times) / reviews
    });
    println!("reviews of {} bytes on {CONNECTIONS} connections, median of {ROUNDS} rounds", healthy.len());
    for ((name, ..), samples) in arms.iter().zip(&per_review) {
        let ratio = per_review[0].median() / samples.median();
        println!("{name:20} {:7.0} a second  {ratio:.1}x OPA", 1e3 / samples.median());
    }
    for (arm, process) in processes.into_iter().enumerate() {
        let used = processor_time(process.id()).saturating_sub(before[arm]) / sent[arm];
        println!("{:20} {used:.0?} of processor time a review, {}", arms[arm].0, peak_memory(process));
    }
}
