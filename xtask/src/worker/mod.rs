//! This program as a worker: it runs on another host what a client orders.

mod exec;
mod run;

use std::io;
use std::path::Path;
use std::sync::{Arc, mpsc};

use gates_engine::{CancelReason, Engine, RecoveryScope};
use gates_host::process::Guardian;
use gates_host::store::Home;
use gates_link::{Ending, Message, Worker};

use crate::{exit_code, report, signals};

#[derive(Debug, thiserror::Error)]
#[error("the client has spoken out of turn; both hosts need the same xtask")]
struct OutOfTurn;

/// The `main` of a worker's process. `silence` is its argument.
pub fn serve(silence: Option<&str>) -> io::Result<()> {
    let mut worker = Worker::start(silence)?;
    let result = take_orders(&mut worker);
    worker.end(result);
    Ok(())
}

fn take_orders(worker: &mut Worker) -> io::Result<()> {
    while let Some((order, _)) = worker.next_order()? {
        match order {
            Message::Run(order) => run::run(worker, Arc::from(order))?,
            Message::Exec(order) => exec::run(worker, order)?,
            Message::Recover(root) => recover(worker, root.as_ref())?,
            _ => return Err(io::Error::other(OutOfTurn)),
        }
    }
    Ok(())
}

/// An engine for one order, which the client and signals can cancel. Cleanup may need the `variables`.
fn new_engine(worker: &Worker, variables: &[(String, String)]) -> io::Result<Arc<Engine>> {
    let guardian = Guardian::this_program()?.with_variables(variables.to_vec());
    let engine = Arc::new(Engine::new(guardian));
    signals::forward_to(&engine, |_| {})?;

    let weak = Arc::downgrade(&engine);
    worker.on_stop(move || {
        if let Some(engine) = weak.upgrade() {
            engine.cancel(CancelReason::Request);
        }
    });
    Ok(engine)
}

fn recover(worker: &Worker, root: &Path) -> io::Result<()> {
    let engine = new_engine(worker, &[])?;
    let home = Home::locate(&worker.env)?;

    let result = report::with_client(worker.event_sender(""), mpsc::channel().0, &engine, || {
        let recovered = engine.recover(&home, RecoveryScope::Checkout(root), &worker.env)?;
        Ok(if recovered.failed {
            exit_code::FAILED
        } else {
            exit_code::PASSED
        })
    });

    let ending = Ending {
        exit_code: result.map_err(io::Error::other)?,
        ..Ending::default()
    };
    worker.finish(ending, "");
    Ok(())
}
