//! A task whose Jobs wait in line. There is no Job controller here, so this writes each Job's status as it would.

use std::collections::VecDeque;

use serde_json::json;

use super::subjects::{complete, job, job_space, start};
use crate::harness::{Cluster, JobHandle, Space};

/// A record keeps this many outcomes.
const HISTORY: usize = 10;

pub struct Queue<'a> {
    pub space: Space<'a>,
    /// The Job that runs comes first.
    pub jobs: VecDeque<JobHandle>,
    created: usize,
}

impl<'a> Queue<'a> {
    /// Makes a task with one running Job.
    pub fn new(cluster: &'a Cluster) -> Self {
        let space = job_space(cluster, "queue");
        space.job_guard("{runs: {repeat: UntilSuccess}, task: {by: Labels, labels: [task]}}");
        let mut queue = Self { space, jobs: VecDeque::new(), created: 0 };
        queue.create();
        queue.start_first();
        queue
    }

    /// Adds Jobs, each with a plan of its own, until `waiting` of them wait.
    pub fn fill(&mut self, waiting: usize) {
        while self.jobs.len() <= waiting {
            let reason = format!("jobs/{}", self.jobs.back().unwrap().name());
            self.create().when("waits its turn", |job| *JobHandle::stamp(job, "waiting-for") == *reason);
        }
    }

    /// Runs Jobs until the record's history is full. From then on, each write to the record costs more reads.
    pub fn fill_history(&mut self) {
        for _ in 0..HISTORY {
            self.fill(1);
            self.hand_over();
        }
    }

    /// Completes the running Job, and starts the next once it is released.
    pub fn hand_over(&mut self) {
        let ended = self.jobs.pop_front().unwrap();
        complete(&self.space.api, &ended);
        ended.settles_as("Succeeded");
        self.start_first();
    }

    fn create(&mut self) -> &JobHandle {
        self.created += 1;
        let mut job = job(&format!("job-{}", self.created));
        job["metadata"]["labels"] = json!({"task": "it"});
        job["spec"]["template"]["spec"]["containers"][0]["image"] = format!("work:{}", self.created).into();
        self.jobs.push_back(self.space.handle(self.space.api.post(&self.space.url("jobs"), &job).ok()));
        self.jobs.back().unwrap()
    }

    /// Starts the first Job once it is released.
    pub fn start_first(&self) {
        self.jobs[0].when("is released", |job| job["spec"]["parallelism"] == 1);
        start(&self.space.api, &self.jobs[0]);
    }
}
