//! The child program of the end-to-end tests, so that they need no shell and run on both systems.
//!
//! Commands may be chained with `+`: `helper mark a + exit 3`.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

fn main() -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();

    // A copy under a tool's name stands in for that tool, and says what the file beside it holds.
    if let Ok(text) = std::fs::read(std::env::current_exe()?.with_extension("says")) {
        run(&["mark", "asked"])?;
        return io::stdout().write_all(&text);
    }

    if let Some(("args", rest)) = arguments
        .split_first()
        .map(|(first, rest)| (first.as_str(), rest))
    {
        return writeln!(io::stdout(), "{rest:?}");
    }

    for command in arguments.split(|word| word == "+") {
        run(&command.iter().map(String::as_str).collect::<Vec<_>>())?;
    }
    Ok(())
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| "(unset)".to_owned())
}

fn number(text: &str) -> usize {
    text.parse().expect("a number")
}

fn append(path: &str, line: &str) -> io::Result<()> {
    File::options()
        .append(true)
        .create(true)
        .open(path)?
        .write_all(format!("{line}\n").as_bytes())
}

fn run(command: &[&str]) -> io::Result<()> {
    let mut out = io::stdout();
    match command {
        ["exit", code] => std::process::exit(number(code) as i32),
        ["say", words @ ..] => writeln!(out, "{}", words.join(" ")),
        ["warn", words @ ..] => writeln!(io::stderr(), "{}", words.join(" ")),
        ["env", names @ ..] => names
            .iter()
            .try_for_each(|name| writeln!(out, "{name}={}", variable(name))),
        ["folder"] => writeln!(
            out,
            "{}",
            std::env::current_dir()?
                .file_name()
                .unwrap_or_default()
                .display()
        ),
        ["mark", words @ ..] => append(&variable("TEST_MARKS"), &words.join(" ")),
        ["append", line, files @ ..] => files.iter().try_for_each(|file| append(file, line)),
        ["show", files @ ..] => files
            .iter()
            .try_for_each(|file| out.write_all(&std::fs::read(file)?)),
        ["mkdir", folder] => std::fs::create_dir_all(folder),
        ["replace", old, new, file] => replace(old, new, file),
        ["grip", file] => grip(file),
        ["sleep", milliseconds] => {
            std::thread::sleep(std::time::Duration::from_millis(number(milliseconds) as u64));
            Ok(())
        }
        ["build", out, sources @ ..] => build(out, sources),
        ["remake", target, sources @ ..] => remake(target, sources),
        ["require", text, file] => match std::fs::read_to_string(file)?.contains(text) {
            true => Ok(()),
            false => Err(io::Error::other(format!("{file} lacks `{text}`"))),
        },
        ["copy", from, to] => std::fs::copy(from, to).map(drop),
        ["copy-self", to] => std::fs::copy(std::env::current_exe()?, to).map(drop),
        ["upper"] => out.write_all(&io::read_to_string(io::stdin())?.to_uppercase().into_bytes()),
        ["ask", question] => {
            write!(out, "{question}? ").and_then(|()| out.flush())?;
            let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
            run(&["mark", answer.trim()])
        }
        ["occupy", megabytes] => {
            std::hint::black_box(vec![1_u8; number(megabytes) << 20]);
            Ok(())
        }
        ["hex", pieces @ ..] => pieces.iter().try_for_each(|piece| {
            let byte = |at| u8::from_str_radix(&piece[at..at + 2], 16).expect("hex");
            out.write_all(&(0..piece.len()).step_by(2).map(byte).collect::<Vec<_>>())
                .and_then(|()| out.flush())
        }),
        ["dribble", name] => variable(name)
            .bytes()
            .try_for_each(|byte| out.write_all(&[byte]).and_then(|()| out.flush())),
        ["flood", megabytes] => {
            let block = format!("{}\n", "x".repeat(127)).repeat(8192);
            (0..number(megabytes)).try_for_each(|_| out.write_all(block.as_bytes()))
        }
        ["fail-first", times, counter] => {
            append(counter, "")?;
            if std::fs::read(counter)?.len() <= number(times) {
                std::process::exit(7)
            } else {
                Ok(())
            }
        }
        ["use-gpus", name] => use_gpus(name),
        ["hold", name] => hold(name, &variable("TEST_PORT"), false),
        ["hold-on", name, port] => hold(name, port, true),
        ["leave", how, name] => leave(how, name),
        ["detach", how] => {
            detach(how);
            Ok(())
        }
        other => Err(io::Error::other(format!(
            "helper: unknown command {other:?}"
        ))),
    }
}

/// As `sed -i`, which puts a new file in the old one's place.
fn replace(old: &str, new: &str, file: &str) -> io::Result<()> {
    let edited = format!("{file}.edited");
    std::fs::write(&edited, std::fs::read_to_string(file)?.replace(old, new))?;
    std::fs::rename(edited, file)
}

/// As a virus scanner: another process has the file open for a moment, and lets nobody change it.
fn grip(file: &str) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(windows)]
    std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, 1);
    let mut holder = Command::new(std::env::current_exe()?);
    holder
        .args(["sleep", "400"])
        .stdin(options.read(true).open(file)?)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    holder.spawn().map(drop)
}

/// Locks a file for each visible GPU until this process ends, and marks it if another process has one.
fn use_gpus(name: &str) -> io::Result<()> {
    for uuid in variable("CUDA_VISIBLE_DEVICES").split(',') {
        let file = File::open(std::path::Path::new(&variable("TEST_MARKS")).with_file_name(uuid))?;
        if file.try_lock().is_err() {
            run(&["mark", "shared", uuid])?;
        }
        std::mem::forget(file);
    }
    run(&["mark", "uses", name])
}

/// Writes into `out` a description of the sources and a copy of each, as a build would.
fn build(out: &str, sources: &[&str]) -> io::Result<()> {
    let _ = std::fs::remove_dir_all(out);
    std::fs::create_dir_all(out)?;
    let mut listing = String::new();
    for (index, source) in sources.iter().enumerate() {
        let permissions = std::fs::metadata(source)
            .map(|meta| meta.permissions())
            .ok();
        listing += &format!("{source} {permissions:?}\n");
        std::fs::write(
            format!("{out}/{index}.o"),
            std::fs::read(source).unwrap_or_default(),
        )?;
    }

    std::fs::write(format!("{out}/listing"), listing)
}

/// As make with a rule that names only the first source: it goes by times, and joins all sources and `$FLAGS`.
fn remake(target: &str, sources: &[&str]) -> io::Result<()> {
    let time = |path: &str| {
        std::fs::metadata(path)
            .and_then(|meta| meta.modified())
            .ok()
    };

    if time(target).is_some() && time(target) >= time(sources[0]) {
        return Ok(());
    }

    run(&["mark", "remade", target])?;
    let mut content = std::env::var("FLAGS").unwrap_or_default();
    for source in sources {
        content += &std::fs::read_to_string(source)?;
    }

    std::fs::create_dir_all(
        std::path::Path::new(target)
            .parent()
            .unwrap_or(".".as_ref()),
    )?;
    std::fs::write(target, content)
}

/// Tells the test that this process is here, and waits to be let go. The test sees the connection
/// close when the process ends.
fn hold(name: &str, port: &str, tell_parent: bool) -> io::Result<()> {
    let mut test = TcpStream::connect(format!("127.0.0.1:{port}"))?;
    test.write_all(format!("{name} {}\n", std::process::id()).as_bytes())?;
    if tell_parent {
        io::stdout().write_all(b"\n")?;
    }

    test.read(&mut [0]).map(drop)
}

/// Leaves a process behind that keeps the step's standard error open.
fn leave(how: &str, name: &str) -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["detach", how, "+", "hold-on", name, &variable("TEST_PORT")])
        .stdout(Stdio::piped());
    if how == "daemon" && cfg!(unix) {
        command.env_clear();
    }

    #[cfg(windows)]
    if how != "child" {
        // DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP
        std::os::windows::process::CommandExt::creation_flags(&mut command, 0x208);
    }

    command
        .spawn()?
        .stdout
        .expect("piped")
        .read(&mut [0])
        .map(drop)
}

#[cfg(unix)]
fn detach(how: &str) {
    // SAFETY: this process has one thread, and these calls take plain values.
    unsafe {
        match how {
            "group" => drop(libc::setpgid(0, 0)),
            "deaf" => drop(libc::signal(libc::SIGTERM, libc::SIG_IGN)),
            "daemon" if libc::setsid() < 0 || libc::fork() != 0 => libc::_exit(0),
            _ => {}
        }
    }
}

#[cfg(windows)]
fn detach(_: &str) {}
