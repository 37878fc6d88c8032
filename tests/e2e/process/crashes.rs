//! The controller is killed again and again while Jobs complete.

use std::{cmp::Ordering, time::Duration};

use crate::harness::{Cluster, JobHandle, Options, items, scale, until};

const JOBS_PER_KILL: usize = 4;
const JOBS_PER_TASK: usize = 5;

#[test]
fn with_the_controller_killed_at_random_no_completion_is_lost_or_counted_twice() {
    let kills = 10 * scale();
    let tasks = kills * JOBS_PER_KILL / JOBS_PER_TASK;
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() });
    let [webhook, controller] = cluster.install_by_url();
    let first = cluster.spawn_all(&controller).ready();
    let _webhook = cluster.spawn_all(&webhook).ready();
    cluster.await_webhook();
    // A task has so few Jobs that its record's history holds them all. Half of the tasks take turns.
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
            &format!("{{metadata: {{labels: {{task: t{}}}}}, spec: {{ttlSecondsAfterFinished: 0}}}}", index % tasks),
        )
    };

    let mut random = fastrand::Rng::with_seed(4);
    let mut jobs = Vec::<JobHandle>::new();
    let mut running = first;
    for kill in 0..kills {
        jobs.extend((kill * JOBS_PER_KILL..).take(JOBS_PER_KILL).map(|index| job(index % 2, index)));
        match kill.cmp(&(kills / 2)) {
            Ordering::Less => drop(job(2, kill)),
            Ordering::Equal => drop(cluster.api.delete(&format!("/api/v1/namespaces/{}", spaces[2].name)).ok()),
            Ordering::Greater => {}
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
        assert_eq!(items(&job.recorded_as("Succeeded")["history"]).len(), JOBS_PER_TASK);
        job.up_to_date("True");
    }
    assert_eq!(jobs.len(), tasks * JOBS_PER_TASK);
}
