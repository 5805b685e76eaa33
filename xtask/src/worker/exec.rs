//! `xtask exec` for a client: the same command in the mirror, with its streams on the link.

use std::fs::File;
use std::io::{self, Write};

use gates_host::process::{Command, OutputPipe, Owner, Stdio, this_program};
use gates_host::{pipe, threads};
use gates_link::{Ending, ExecOrder, Message, Replies, Trouble, Worker};

pub(super) fn run(worker: &mut Worker, order: ExecOrder) -> io::Result<()> {
    worker.share_mirror();

    let top = worker.top()?;
    let mut command = Command::new(this_program()?, top, &worker.env)
        .arg("-C")
        .arg(order.dir.under(top))
        .args(order.arguments);
    for (name, value) in order.variables {
        command.env.set(name, value);
    }

    let (stdin, input) = pipe::open()?;
    let replies = worker.replies.clone();
    let owner = Owner::standalone().with_token(worker.cancel.clone());
    let running = threads::spawn(move || {
        let last_word = match run_to_the_end(&command, &owner, stdin, &replies) {
            Ok(ending) => Message::Finished(Box::new(ending)),
            Err(error) => Message::Failed(error.to_string()),
        };
        replies.send(&last_word, &[]);
    })?;

    // The client closes the session once it has the last word.
    let mut input = Some(input);
    while let Some((Message::Input, bytes)) = worker.next_order()? {
        // An empty piece is the end of the client's input.
        if let Some(pipe) = &mut input
            && !bytes.is_empty()
            && pipe.write_all(&bytes).is_ok()
        {
            worker.replies.send(&Message::InputTaken, &[]);
        } else {
            input = None;
        }
    }

    drop(input);
    running.join();
    Ok(())
}

fn run_to_the_end(
    command: &Command,
    owner: &Owner,
    stdin: File,
    replies: &Replies,
) -> io::Result<Ending> {
    let to_client = |is_error| {
        let replies = replies.clone();
        OutputPipe::open(move |bytes, _, _| replies.send(&Message::Printed { is_error }, bytes))
    };
    let stdout = to_client(false)?;
    let stderr = to_client(true)?;

    let stdio = Stdio::Files {
        stdin: Some(stdin),
        stdout: stdout.pipe.try_clone()?,
        stderr: stderr.pipe.try_clone()?,
    };
    let result = command.run(owner, stdio);
    stdout.close();
    stderr.close();

    let mut ending = Ending::default();
    if owner.cancel.is_stopped() {
        ending.trouble = Some(Trouble::Cancelled);
    } else {
        ending.exit_code = u8::try_from(result?.exit.code()).unwrap_or(crate::exit_code::FAILED);
    }
    Ok(ending)
}
