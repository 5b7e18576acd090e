//! A node, and the numbers under which C knows its transfers, jobs and reads.

use std::collections::BTreeMap;

use lanfirst_core::Instant;
use lanfirst_core::node::{self, ConnId, Job, Read, TransferId};

use crate::handles::Table;
use crate::status::{Result, Status};

static NODES: Table<State> = Table::new();

/// A whole node. It has no sockets, files, threads or clock: its driver has those.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Node {
    pub handle: u64,
}

pub(super) struct State {
    pub(super) node: node::Node,
    pub(super) numbers: Numbers,
    pub(super) buffer_size: usize,
    /// What the latest action points to.
    pub(super) lent: Vec<u8>,
}

/// What a job is to do. Only the call that ends such a job takes its number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Task {
    Prepare,
    Verify(u32),
    Digest,
    Probe,
    Origin,
}

#[derive(Default)]
pub(super) struct Numbers {
    latest: u64,
    transfers: BTreeMap<u64, TransferId>,
    by_transfer: BTreeMap<TransferId, u64>,
    jobs: BTreeMap<u64, (Job, Task)>,
    reads: BTreeMap<ConnId, Read>,
}

impl Node {
    pub(super) fn new(node: node::Node, buffer_size: usize) -> Self {
        Self { handle: NODES.insert(State { node, numbers: Numbers::default(), buffer_size, lent: Vec::new() }) }
    }

    pub(super) fn with(self, call: impl FnOnce(&mut State) -> Result) -> Status {
        NODES.with(self.handle, call)
    }

    /// For the calls that take the time and cannot fail otherwise.
    pub(super) fn tell(self, now: u64, call: impl FnOnce(&mut node::Node, Instant)) -> Status {
        self.with(|state| {
            call(&mut state.node, Instant::from_micros(now));
            Ok(())
        })
    }

    pub(super) fn free(self) -> Status {
        NODES.remove(self.handle)
    }
}

impl Numbers {
    pub(super) fn add_transfer(&mut self, transfer: TransferId) -> u64 {
        self.latest += 1;
        self.transfers.insert(self.latest, transfer);
        self.by_transfer.insert(transfer, self.latest);
        self.latest
    }

    pub(super) fn transfer(&self, number: u64) -> Result<TransferId> {
        self.transfers.get(&number).copied().ok_or(Status::Stale)
    }

    /// `None` once it has been removed.
    pub(super) fn of_transfer(&self, transfer: TransferId) -> Option<u64> {
        self.by_transfer.get(&transfer).copied()
    }

    pub(super) fn remove_transfer(&mut self, transfer: TransferId) -> Option<u64> {
        let number = self.by_transfer.remove(&transfer)?;
        self.transfers.remove(&number);
        self.jobs.retain(|_, (job, _)| job.transfer() != transfer);
        Some(number)
    }

    pub(super) fn add_job(&mut self, job: Job, task: Task) -> u64 {
        self.latest += 1;
        self.jobs.insert(self.latest, (job, task));
        self.latest
    }

    pub(super) fn job(&self, number: u64) -> Result<(Job, Task)> {
        self.jobs.get(&number).copied().ok_or(Status::Stale)
    }

    /// The job with this number, if it has this task.
    pub(super) fn job_for(&self, number: u64, task: Task) -> Result<Job> {
        let (job, actual) = self.job(number)?;
        if actual == task { Ok(job) } else { Err(Status::Invalid) }
    }

    pub(super) fn end_job(&mut self, number: u64, task: Task) -> Result<Job> {
        let job = self.job_for(number, task)?;
        self.jobs.remove(&number);
        Ok(job)
    }

    pub(super) fn add_read(&mut self, conn: ConnId, read: Read) {
        self.reads.insert(conn, read);
    }

    pub(super) fn end_read(&mut self, conn: ConnId) -> Option<Read> {
        self.reads.remove(&conn)
    }
}
