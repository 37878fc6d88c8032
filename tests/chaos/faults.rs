//! What is made to go wrong. One fault of the processes and one of another kind can be under way at the same time.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    thread::{Scope, sleep},
    time::Duration,
};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    run::Run,
    stack::{CONTROLLERS, Stack, WEBHOOK},
    tasks::LANES,
};
use crate::harness::{Cluster, Mishap, eventually, items, merged, until};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillWebhook,
    DrainWebhook,
    PauseWebhook,
    KillController,
    PauseController,
    KillApiServer,
    KillEtcd,
    KillJobController,
    ReplaceCa,
    StallWatches,
    ExpireWatches,
    Answer429,
    Answer500,
    DelayCalls,
    HangCalls,
    LoseReplies,
    ExhaustQuota,
    WithdrawRight,
    UpgradeCrd,
}

use Fault::{
    Answer429, Answer500, DelayCalls, DrainWebhook, ExhaustQuota, ExpireWatches, HangCalls, KillApiServer,
    KillController, KillEtcd, KillJobController, KillWebhook, LoseReplies, PauseController, PauseWebhook, ReplaceCa,
    StallWatches, UpgradeCrd, WithdrawRight,
};

const DECKS: [&[Fault]; 2] = [
    &[
        KillWebhook,
        DrainWebhook,
        PauseWebhook,
        KillController,
        PauseController,
        KillApiServer,
        KillEtcd,
        KillJobController,
        ExhaustQuota,
        UpgradeCrd,
    ],
    &[StallWatches, ExpireWatches, Answer429, Answer500, DelayCalls, HangCalls, LoseReplies, ReplaceCa, WithdrawRight],
];
const TLS_SECRET: &str = "/api/v1/namespaces/fencepost-system/secrets/fencepost-tls";
const WIDGET_CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com";

pub struct Faults<'a> {
    cluster: &'a Cluster,
    stack: &'a Stack<'a>,
    done: Mutex<BTreeMap<Fault, usize>>,
}

impl<'a> Faults<'a> {
    pub fn new(cluster: &'a Cluster, stack: &'a Stack<'a>) -> Self {
        Self { cluster, stack, done: Mutex::default() }
    }

    /// Deals from both shuffled decks, so that the first 20 faults hold each kind.
    pub fn inject<'s>(&'s self, scope: &'s Scope<'s, '_>, run: &'s Run) {
        let mut hands = [Vec::new(), Vec::new()];
        run.load(scope, "faults", 500..2000, move |random| {
            if run.is_ahead(&run.faults) || run.faults.is_met() {
                return;
            }
            std::thread::scope(|both| {
                for (hand, deck) in hands.iter_mut().zip(DECKS) {
                    if hand.is_empty() {
                        hand.extend(deck);
                        random.shuffle(hand);
                    }
                    let fault = hand.pop().unwrap();
                    let mut random = random.fork();
                    both.spawn(move || {
                        sleep(Duration::from_millis(random.u64(..1500)));
                        self.cause(fault, run, random);
                        *self.done.lock().unwrap().entry(fault).or_default() += 1;
                        run.faults.add();
                    });
                }
            });
        });
    }

    fn cause(&self, fault: Fault, run: &Run, mut random: Rng) {
        let stack = self.stack;
        let proxy = &self.stack.proxy;
        let lasts = Duration::from_millis(random.u64(1000..4000));
        let controller = CONTROLLERS[random.usize(..2)];
        let pause = |member| {
            stack.signal(member, "STOP");
            sleep(lasts);
            stack.signal(member, "CONT");
        };
        let mut dice = random.fork();
        let spoil = |percent: u8, mishap: Mishap| {
            proxy.spoil(move |_, _| (dice.u8(..100) < percent).then_some(mishap));
            sleep(lasts);
            proxy.heal();
        };
        match fault {
            KillWebhook => stack.signal(WEBHOOK, "KILL"),
            DrainWebhook => stack.signal(WEBHOOK, "TERM"),
            PauseWebhook => pause(WEBHOOK),
            KillController => stack.signal(controller, "KILL"),
            PauseController => pause(controller),
            KillApiServer => self.cluster.plane().restart("kube-apiserver"),
            KillEtcd => self.cluster.plane().restart("etcd"),
            KillJobController => self.cluster.plane().restart("kube-controller-manager"),
            ReplaceCa => drop(eventually("the CA is deleted", || run.call("DELETE", TLS_SECRET, &Value::Null))),
            StallWatches => {
                proxy.stall_watches();
                sleep(lasts);
                proxy.heal();
            }
            ExpireWatches => {
                proxy.stall_watches();
                sleep(lasts);
                proxy.spoil(|_, target| target.contains("watch=true").then_some(Mishap::Expired));
                proxy.cut_watches();
                sleep(Duration::from_millis(500));
                proxy.heal();
            }
            Answer429 => spoil(50, Mishap::Refused(429)),
            Answer500 => spoil(50, Mishap::Refused(500)),
            DelayCalls => spoil(30, Mishap::Delayed(lasts / 2)),
            HangCalls => spoil(5, Mishap::Unanswered),
            LoseReplies => spoil(50, Mishap::ReplyLost),
            ExhaustQuota => exhaust_quota(run, lasts * 2),
            // Fencepost is an admin here, so the proxy gives the answer that RBAC would.
            WithdrawRight => {
                proxy.spoil(|_, target| target.contains("/secrets/app").then_some(Mishap::Refused(403)));
                sleep(lasts * 2);
                proxy.heal();
            }
            UpgradeCrd => upgrade_crd(run),
        }
    }

    pub fn log(&self) -> BTreeMap<Fault, usize> {
        self.done.lock().unwrap().clone()
    }
}

/// For a while, lets no pinned ConfigMap be created in any namespace that has Jobs.
fn exhaust_quota(run: &Run, lasts: Duration) {
    let none = json!({"count/configmaps": "0"});
    let quota = json!({"metadata": {"name": "none"}, "spec": {"hard": none}});
    let namespaces = eventually("the namespaces are listed", || run.get("/api/v1/namespaces"));
    let names = items(&namespaces["items"]).iter().filter_map(|namespace| namespace["metadata"]["name"].as_str());
    let collections: Vec<_> = names
        .filter(|name| LANES.iter().any(|lane| name.starts_with(lane.name)))
        .map(|name| format!("/api/v1/namespaces/{name}/resourcequotas"))
        .collect();
    for url in &collections {
        // Admission goes by the status, which the quota controller may not have written yet.
        until("the quota is in force", || {
            run.call("POST", url, &quota);
            run.call("PATCH", &format!("{url}/none/status"), &json!({"status": {"hard": none, "used": none}})).is_some()
        });
    }
    sleep(lasts);
    for url in &collections {
        until("the quota is gone", || run.call("DELETE", url, &Value::Null).is_some());
    }
}

/// Serves a new version of the guarded CRD beside its first, so that each StatusGuard is registered again.
fn upgrade_crd(run: &Run) {
    eventually("the CRD is upgraded", || {
        let mut crd = run.get(WIDGET_CRD)?;
        let name = format!("v1beta{}", crd["metadata"]["generation"]);
        let versions = crd["spec"]["versions"].as_array_mut()?;
        versions.truncate(1);
        versions.push(merged(versions[0].clone(), &json!({"name": name, "storage": false})));
        run.call("PUT", WIDGET_CRD, &crd)
    });
}
