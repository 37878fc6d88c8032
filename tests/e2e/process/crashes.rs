//! The controller is killed again and again while Jobs complete.

use std::time::Duration;

use crate::harness::{Cluster, JobHandle, Options, items, until};

const JOBS: usize = 200;
const KILLS: usize = 50;

#[test]
fn with_the_controller_killed_at_random_no_completion_is_lost_or_counted_twice() {
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() });
    let [webhook, controller] = cluster.install_by_url();
    let (first, _webhook) = (cluster.spawn_all(&controller).ready(), cluster.spawn_all(&webhook).ready());
    cluster.await_webhook();
    // Five Jobs to a task, so that each record's history holds them all. Half of the tasks take turns.
    let spaces = [("plain", "{}"), ("claimed", "{onRepeat: Deny}"), ("doomed", "{}")].map(|(name, runs)| {
        let space = cluster.space(name);
        space.job_guard(&format!(
            "{{runs: {runs}, task: {{by: Labels, labels: [task]}}, superseded: {{action: Fail}}}}"
        ));
        space.config("app", "mode: a");
        space
    });
    let end_pods = || {
        for space in &spaces[..2] {
            for pod in space.api.list(&format!("{}?fieldSelector=status.phase=Pending", space.url("pods"))) {
                space
                    .object("pods", pod["metadata"]["name"].as_str().unwrap())
                    .patch("status: {phase: Succeeded}")
                    .ok();
            }
        }
    };
    let job = |space: usize, index: usize| {
        spaces[space].job(
            &format!("job-{index}"),
            &format!("{{metadata: {{labels: {{task: t{}}}}}, spec: {{ttlSecondsAfterFinished: 0}}}}", index % 40),
        )
    };

    let (mut random, mut jobs, mut running) = (fastrand::Rng::with_seed(4), Vec::<JobHandle>::new(), first);
    for kill in 0..KILLS {
        jobs.extend((0..JOBS / KILLS).map(|offset| kill * JOBS / KILLS + offset).map(|index| job(index % 2, index)));
        match kill {
            0..20 => drop(job(2, kill)),
            20 => drop(cluster.api.delete(&format!("/api/v1/namespaces/{}", spaces[2].name)).ok()),
            _ => {}
        }
        end_pods();
        // This is the random moment, not a wait for anything.
        std::thread::sleep(Duration::from_millis(random.u64(..150)));
        drop(running);
        running = cluster.spawn_all(&controller).ready();
    }

    until("every Job and the doomed namespace are gone", || {
        end_pods();
        spaces[..2].iter().all(|space| space.api.list(&space.url("jobs")).is_empty())
            && cluster.api.find(&format!("/api/v1/namespaces/{}", spaces[2].name)).is_none()
    });
    for job in &jobs {
        assert_eq!(items(&job.recorded_as("Succeeded")["history"]).len(), 5);
        job.up_to_date("True");
    }
    assert_eq!(jobs.len(), JOBS);
}
