//! Hands a worker that has finished to a visit that still waits for one like it. Slurm can take
//! seconds to start the next job in its queue.

use std::sync::Mutex;

use gates_host::lock;
use gates_link::{Address, Session};

#[derive(Default)]
pub(super) struct Pool(Mutex<State>);

#[derive(Default)]
struct State {
    idle: Vec<Session>,
    /// One for each visit that has no worker yet.
    waiters: Vec<Address>,
}

impl Pool {
    /// Notes a visit that will call `take` until it has a worker, and then `remove_waiter`.
    pub fn add_waiter(&self, address: &Address) {
        lock(&self.0).waiters.push(address.clone());
    }

    pub fn take(&self, address: &Address) -> Option<Session> {
        let idle = &mut lock(&self.0).idle;
        let index = idle
            .iter()
            .position(|session| session.address == *address)?;
        Some(idle.remove(index))
    }

    pub fn remove_waiter(&self, address: &Address) {
        let mut state = lock(&self.0);
        if let Some(index) = state.waiters.iter().position(|other| other == address) {
            state.waiters.remove(index);
        }

        drop(state);
        self.close_surplus();
    }

    pub fn give_back(&self, session: Session) {
        if session.is_as_good_as_new() {
            lock(&self.0).idle.push(session);
        }
    }

    /// Ends the workers that no visit waits for, which gives their GPUs back.
    pub fn close_surplus(&self) {
        let state = &mut *lock(&self.0);
        let mut unserved = state.waiters.clone();

        state.idle.retain(|session| {
            let index = unserved
                .iter()
                .position(|address| *address == session.address);
            if let Some(index) = index {
                unserved.remove(index);
            }
            index.is_some()
        });
    }
}
