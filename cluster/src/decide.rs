//! The one way in which a pure decision gets its facts.

/// Calls `decision` until it has all the facts that it needs. `fetch` adds what it asked for to the facts so far.
pub async fn decide<Facts: Default, Need, T, E, Fetch: Future<Output = Result<Facts, E>>>(
    decision: impl Fn(&Facts) -> Result<T, Need>,
    fetch: impl Fn(Need, Facts) -> Fetch,
) -> Result<T, E> {
    let mut facts = Facts::default();
    loop {
        match decision(&facts) {
            Ok(decided) => return Ok(decided),
            Err(need) => facts = fetch(need, facts).await?,
        }
    }
}
