//! `make fuzz` builds this with libFuzzer. Otherwise it replays the corpus, which keeps every finding.
#![cfg_attr(fuzzing, no_main)]
#![allow(clippy::panic, clippy::unwrap_used, reason = "a panic is how a finding is reported")]

#[path = "../src/error.rs"]
#[allow(dead_code, reason = "the decoder makes only some of the errors")]
mod error;
#[path = "../src/patch.rs"]
#[allow(dead_code, reason = "only the reply encodes a patch")]
mod patch;
#[path = "../src/review.rs"]
#[allow(dead_code, reason = "most fields are the handlers'")]
mod review;
mod targets;

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    static TARGET: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| std::env::var("TARGET").unwrap());
    targets::run(&TARGET, input);
});

#[cfg(not(fuzzing))]
fn main() {
    for target in ["path", "read-from", "stamp", "review"] {
        let files = std::fs::read_dir(format!("{}/fuzz/corpus/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let accepted = files.filter_map(|file| targets::run(target, &std::fs::read(file.unwrap().path()).unwrap()));
        assert_ne!(accepted.count(), 0, "{target}");
    }
}

#[test]
fn the_corpus_breaks_nothing_and_reaches_every_target() {
    main();
}
