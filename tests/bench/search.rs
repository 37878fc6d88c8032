//! How quickly `provoke --sample` finds a bug, and how many trials it plays.

use super::measure::heading;
use crate::clients::search::{Search, Subject};

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn trials() {
    heading("Finding races");
    for (name, subject) in
        [("controller-runtime", Subject::Pool), ("kube-rs", Subject::Tenant), ("kopf", Subject::Reboots)]
    {
        let found = Search::of(subject).search("--fail-fast", false);
        let searched = Search::of(subject).search("--duration=2m", true);
        let [trials, seconds] = ["trials", "seconds"].map(|field| searched["summary"][field].as_f64().unwrap());
        let first = &found["summary"]["secondsToFirstFinding"];
        println!(
            "{name:18} first finding after {first} s; {:.0} trials a minute on its corrected twin",
            trials * 60.0 / seconds
        );
    }
}
