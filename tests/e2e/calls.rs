//! What Fencepost costs the API server while nothing happens. This takes over a minute, so its name makes it start first.

#[test]
fn guards_whose_operators_are_not_installed_cause_no_call() {
    let cluster = crate::bench::jobs_at_scale::audited();
    let _fencepost = cluster.run_local();
    for text in fencepost_manifests::READY_GUARDS {
        let guard = crate::harness::yaml(text);
        let collection = "/apis/fencepost.dev/v1alpha1/statusguards";
        cluster.api.post(collection, &guard).ok();
        let ready = cluster.readiness(&format!("{collection}/{}", guard["metadata"]["name"].as_str().unwrap()));
        assert_eq!(ready["status"], "False");
    }
    let calls = crate::bench::calls::caused_by(&cluster, || std::thread::sleep(std::time::Duration::from_mins(1)));
    assert_eq!(calls, [""; 0]);
}
