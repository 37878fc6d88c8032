//! One webhook and two controllers, which reach the API server through a proxy and are restarted when they exit.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread::sleep,
    time::Duration,
};

use crate::harness::{Cluster, Fencepost, Proxy, until};

pub const WEBHOOK: usize = 0;
pub const CONTROLLERS: [usize; 2] = [1, 2];

pub struct Stack<'a> {
    cluster: &'a Cluster,
    pub proxy: Proxy,
    members: [(Vec<String>, Mutex<Fencepost>); 3],
    /// Those of the processes that have ended.
    logs: Mutex<String>,
}

impl<'a> Stack<'a> {
    pub fn start(cluster: &'a Cluster) -> Self {
        let [webhook, controller] = cluster.install_by_url();
        let proxy = Proxy::start(cluster);
        let members = [webhook, controller.clone(), controller].map(|mut arguments| {
            arguments.push(format!("--kubeconfig={}", proxy.kubeconfig.display()));
            let process = cluster.spawn_all(&arguments);
            (arguments, Mutex::new(process))
        });
        cluster.await_webhook();
        Self { cluster, proxy, members, logs: Mutex::default() }
    }

    /// Sends a signal, unless the process has already exited.
    pub fn signal(&self, member: usize, signal: &str) {
        let process = &mut self.members[member].1.lock().unwrap().process;
        if process.exited().is_none() {
            process.signal(signal);
        }
    }

    /// Does what a kubelet would. A process may give up by itself only while it starts, before it has logged anything.
    pub fn supervise(&self) {
        for (arguments, member) in &self.members {
            let mut member = member.lock().unwrap();
            let Some(status) = member.process.exited() else { continue };
            let log = member.process.log();
            // Two drains can follow each other, and a second SIGTERM ends a process at once, with 130.
            let was_signalled = matches!(status.code(), None | Some(0 | 130));
            assert!(was_signalled || !log.contains("\"level\""), "{status}:\n{log}");
            self.logs.lock().unwrap().push_str(&log);
            *member = self.cluster.spawn_all(arguments);
        }
    }

    /// Waits until all are ready, and have made no call but to watch for three seconds.
    pub fn await_quiet(&self) {
        let calls = Arc::new(AtomicUsize::new(0));
        let counter = calls.clone();
        self.proxy.spoil(move |_, target| {
            counter.fetch_add((!target.contains("watch=true")).into(), Relaxed);
            None
        });
        until("Fencepost is quiet", || {
            self.supervise();
            let ready = self.members.iter().all(|(_, member)| member.lock().unwrap().probe("/readyz").is_some());
            calls.store(0, Relaxed);
            sleep(Duration::from_secs(3));
            ready && calls.load(Relaxed) == 0
        });
    }

    pub fn logs(&self) -> String {
        let running = self.members.iter().map(|(_, member)| member.lock().unwrap().process.log());
        running.chain([self.logs.lock().unwrap().clone()]).collect()
    }
}
