//! What is made to go wrong. One fault of the processes and one of another kind can be under way at the same time.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    thread::{Scope, sleep},
    time::Duration,
};

use fastrand::Rng;
use serde_json::Value;

use super::{
    run::Run,
    stack::{CONTROLLERS, Stack, WEBHOOK},
};
use crate::harness::{Cluster, Mishap, eventually};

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
}

use Fault::{
    Answer429, Answer500, DelayCalls, DrainWebhook, ExpireWatches, HangCalls, KillApiServer, KillController, KillEtcd,
    KillJobController, KillWebhook, LoseReplies, PauseController, PauseWebhook, ReplaceCa, StallWatches,
};

const DECKS: [[Fault; 8]; 2] = [
    [
        KillWebhook,
        DrainWebhook,
        PauseWebhook,
        KillController,
        PauseController,
        KillApiServer,
        KillEtcd,
        KillJobController,
    ],
    [StallWatches, ExpireWatches, Answer429, Answer500, DelayCalls, HangCalls, LoseReplies, ReplaceCa],
];
const TLS_SECRET: &str = "/api/v1/namespaces/fencepost-system/secrets/fencepost-tls";

pub struct Faults<'a> {
    cluster: &'a Cluster,
    stack: &'a Stack<'a>,
    done: Mutex<BTreeMap<Fault, usize>>,
}

impl<'a> Faults<'a> {
    pub fn new(cluster: &'a Cluster, stack: &'a Stack<'a>) -> Self {
        Self { cluster, stack, done: Mutex::default() }
    }

    /// Deals from both shuffled decks, so that every 16 faults hold each kind once.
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
                    let (fault, mut random) = (hand.pop().unwrap(), random.fork());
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
        let (stack, proxy) = (self.stack, &self.stack.proxy);
        let (lasts, controller) = (Duration::from_millis(random.u64(1000..4000)), CONTROLLERS[random.usize(..2)]);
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
        }
    }

    pub fn log(&self) -> BTreeMap<Fault, usize> {
        self.done.lock().unwrap().clone()
    }
}
