//! Work whose cost is shared by doing it for many at once, such as a sync.

use std::sync::Mutex;

use async_channel::Sender;
use futures_lite::FutureExt;

use crate::sync::lock;
use crate::workers::Workers;

/// A lone item is dealt with at once. Those that come meanwhile form the next batch.
pub(crate) struct Batches<Item, Outcome> {
    waiting: Mutex<Vec<(Item, Sender<Outcome>)>>,
    turn: async_lock::Mutex<()>,
}

impl<Item: Send + 'static, Outcome: Clone + Send + 'static> Batches<Item, Outcome> {
    pub(crate) fn new() -> Self {
        Self { waiting: Mutex::default(), turn: async_lock::Mutex::new(()) }
    }

    /// Gives the outcome of the batch that `item` was in. `None` means that its work has panicked.
    pub(crate) async fn run(
        &self,
        workers: &Workers,
        item: Item,
        work: impl FnOnce(Vec<Item>) -> Outcome + Send + 'static,
    ) -> Option<Outcome> {
        let (sender, outcome) = async_channel::bounded(1);
        lock(&self.waiting).push((item, sender));
        let done_by_another = async { Err(outcome.recv().await.ok()) };
        let _turn = match done_by_another.or(async { Ok(self.turn.lock().await) }).await {
            Ok(turn) => turn,
            Err(outcome) => return outcome,
        };
        let (items, senders): (Vec<_>, Vec<_>) = std::mem::take(&mut *lock(&self.waiting)).into_iter().unzip();
        let share = move |outcome: Outcome| senders.iter().for_each(|sender| _ = sender.try_send(outcome.clone()));
        workers.run_short(move || share(work(items))).await;
        outcome.recv().await.ok()
    }
}
