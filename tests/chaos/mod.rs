//! `make chaos`: users race on a real control plane while everything is made to fail, and then a checker that shares
//! no code with Fencepost reads all that etcd has stored. docs/testing.md describes it.

mod check;
mod children;
mod faults;
mod history;
mod run;
mod stack;
mod tamper;
mod tasks;
mod writers;

use std::{collections::BTreeMap, time::Instant};

use check::Promise;
use run::Goals;

fn setting(name: &str, default: u64) -> u64 {
    let text = std::env::var(format!("FENCEPOST_CHAOS_{name}")).ok().filter(|text| !text.is_empty());
    text.map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number, not {text:?}")))
}

#[test]
#[ignore = "run by `make chaos`"]
fn every_promise_holds() {
    let goals = Goals { writes: setting("WRITES", 3000), jobs: setting("JOBS", 240), faults: setting("FAULTS", 20) };
    let seed = setting("SEED", 1);
    let started = Instant::now();
    let mut evidence = run::play(seed, goals, true);
    println!("\nSeed {seed}, {} s.\n{}", started.elapsed().as_secs(), evidence.summary());

    let findings = check::all(&evidence);
    println!("{findings}");
    assert_eq!(findings.broken(), BTreeMap::new());

    tamper::forge(&mut evidence);
    let broken = check::all(&evidence).broken();
    assert_eq!(tamper::PROMISES.iter().find(|promise| !broken.contains_key(promise)), None, "a forgery went unseen");
}

#[test]
#[ignore = "run by `make chaos`"]
fn without_guards_the_checker_fails() {
    let mut unbroken: Vec<_> = Promise::all().filter(|promise| !tamper::PROMISES.contains(promise)).collect();
    // A few promises break only a handful of times in a run, and so by chance not at all. A second run then adds to it.
    for seed in (setting("SEED", 1)..).take(2) {
        let evidence = run::play(seed, Goals { writes: 3000, jobs: 240, faults: 0 }, false);
        let broken = check::all(&evidence).broken();
        println!("\nWithout guards, these promises are broken, so many times: {broken:?}");
        unbroken.retain(|promise| !broken.contains_key(promise));
        if unbroken.is_empty() {
            break;
        }
    }
    assert_eq!(unbroken, [], "nothing shows that these checks can fail");
}
