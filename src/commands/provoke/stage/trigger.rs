//! Hands a write of the operator over to the player, at the point where a fault is tied to it.

use fencepost_analysis::search::{WriteKind, WriteRef};
use tokio::sync::oneshot;

use super::Scene;

/// Where a write waits for the player.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Point {
    /// It has not been passed on.
    Before,
    /// It is stored, and the operator does not know yet.
    After,
}

/// A write that waits. `true` lets it go on. Anything else breaks its connection.
pub(crate) type Cue = oneshot::Sender<bool>;

pub(crate) struct Trigger {
    pub(crate) write: WriteRef,
    pub(crate) point: Point,
    pub(crate) player: oneshot::Sender<Cue>,
}

impl Scene {
    /// If the fault is tied to this point of this write, tells the player, and gives what it then decides.
    pub(crate) fn cue(&mut self, kind: &WriteKind, point: Point) -> Option<oneshot::Receiver<bool>> {
        let step = self.step();
        let made = self.play.writes.iter().filter(|write| write.step == step && write.kind == *kind).count();
        let nth = made + usize::from(point == Point::Before);
        let trigger =
            self.trigger.take_if(|it| it.point == point && it.write == WriteRef { step, of: kind.clone(), nth })?;
        self.strike();
        let (cue, decision) = oneshot::channel();
        trigger.player.send(cue).ok();
        Some(decision)
    }
}
