//! The child program of the end-to-end tests, so that they need no shell and run on both systems.
//!
//! Commands may be chained with `+`: `helper mark a + exit 3`.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

fn main() -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();

    // A copy under a tool's name stands in for that tool, and prints the `.says` file beside it.
    if let Ok(text) = fs::read(std::env::current_exe()?.with_extension("says")) {
        run(&["mark", "asked"])?;
        return io::stdout().write_all(&text);
    }

    // `args` prints all the words after it, even a `+`.
    if let ["args", rest @ ..] = words.as_slice() {
        return writeln!(io::stdout(), "{rest:?}");
    }

    for command in words.split(|&word| word == "+") {
        run(command)?;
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
        // Input and output.
        ["say", words @ ..] => writeln!(out, "{}", words.join(" ")),
        ["warn", words @ ..] => writeln!(io::stderr(), "{}", words.join(" ")),
        ["env", names @ ..] => print_variables(names),
        ["folder"] => print_folder_name(),
        ["show", files @ ..] => print_files(files),
        ["hex", pieces @ ..] => print_hex(pieces),
        ["dribble", name] => print_byte_by_byte(&variable(name)),
        ["flood", megabytes] => flood(number(megabytes)),
        ["upper"] => out.write_all(io::read_to_string(io::stdin())?.to_uppercase().as_bytes()),
        ["ask", question] => ask(question),

        // Files.
        ["mark", words @ ..] => append(&variable("GATES_TEST_MARKS"), &words.join(" ")),
        ["append", line, files @ ..] => files.iter().try_for_each(|file| append(file, line)),
        ["mkdir", folder] => fs::create_dir_all(folder),
        ["copy", from, to] => fs::copy(from, to).map(drop),
        ["copy-self", to] => fs::copy(std::env::current_exe()?, to).map(drop),
        ["replace", old, new, file] => replace(old, new, file),
        ["require", text, file] => require(text, file),
        ["grip", file] => grip(file),
        ["build", out, sources @ ..] => build(out, sources),
        ["remake", target, sources @ ..] => remake(target, sources),

        // Processes.
        ["exit", code] => std::process::exit(number(code) as i32),
        ["fail-first", times, counter] => fail_first(number(times), counter),
        ["sleep", milliseconds] => {
            std::thread::sleep(Duration::from_millis(number(milliseconds) as u64));
            Ok(())
        }
        ["occupy", megabytes] => {
            std::hint::black_box(vec![1_u8; number(megabytes) << 20]);
            Ok(())
        }
        ["use-gpus", name] => use_gpus(name),
        ["hold", name] => wait_for_release(connect(name, &variable("GATES_TEST_PORT"))?),
        ["hold-on", name, port] => hold_and_tell_parent(name, port),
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

fn print_variables(names: &[&str]) -> io::Result<()> {
    for name in names {
        writeln!(io::stdout(), "{name}={}", variable(name))?;
    }
    Ok(())
}

fn print_folder_name() -> io::Result<()> {
    let folder = std::env::current_dir()?;
    let name = folder.file_name().unwrap_or_default();
    writeln!(io::stdout(), "{}", name.display())
}

fn print_files(files: &[&str]) -> io::Result<()> {
    for file in files {
        io::stdout().write_all(&fs::read(file)?)?;
    }
    Ok(())
}

fn print_and_flush(bytes: &[u8]) -> io::Result<()> {
    io::stdout().write_all(bytes)?;
    io::stdout().flush()
}

/// Prints the bytes that each piece spells in hex, and flushes after each piece.
fn print_hex(pieces: &[&str]) -> io::Result<()> {
    for piece in pieces {
        let mut bytes = Vec::new();
        for at in (0..piece.len()).step_by(2) {
            bytes.push(u8::from_str_radix(&piece[at..at + 2], 16).expect("hex"));
        }
        print_and_flush(&bytes)?;
    }
    Ok(())
}

fn print_byte_by_byte(text: &str) -> io::Result<()> {
    for byte in text.bytes() {
        print_and_flush(&[byte])?;
    }
    Ok(())
}

/// Prints this many MiB, in lines of 128 bytes.
fn flood(megabytes: usize) -> io::Result<()> {
    let block = format!("{}\n", "x".repeat(127)).repeat(8192);
    for _ in 0..megabytes {
        io::stdout().write_all(block.as_bytes())?;
    }
    Ok(())
}

/// Prompts for a line, and records the answer as a mark.
fn ask(question: &str) -> io::Result<()> {
    print_and_flush(format!("{question}? ").as_bytes())?;

    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    run(&["mark", answer.trim()])
}

/// Fails unless the file contains the text.
fn require(text: &str, file: &str) -> io::Result<()> {
    if !fs::read_to_string(file)?.contains(text) {
        return Err(io::Error::other(format!("{file} lacks `{text}`")));
    }
    Ok(())
}

/// Exits with 7 on the first `times` calls. The file `counter` grows by one byte with each call.
fn fail_first(times: usize, counter: &str) -> io::Result<()> {
    append(counter, "")?;
    if fs::read(counter)?.len() <= times {
        std::process::exit(7);
    }
    Ok(())
}

/// Edits a file as `sed -i` does, by putting a new file in the old one's place.
fn replace(old: &str, new: &str, file: &str) -> io::Result<()> {
    let edited = format!("{file}.edited");
    fs::write(&edited, fs::read_to_string(file)?.replace(old, new))?;
    fs::rename(edited, file)
}

/// Acts as a virus scanner: another process keeps the file open for a moment, and on Windows lets
/// nobody change it.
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

/// Locks a file for each visible GPU until this process ends. Marks `shared` for each GPU that
/// another process has locked.
fn use_gpus(name: &str) -> io::Result<()> {
    let marks = variable("GATES_TEST_MARKS");
    for uuid in variable("CUDA_VISIBLE_DEVICES").split(',') {
        let file = File::open(Path::new(&marks).with_file_name(uuid))?;
        if file.try_lock().is_err() {
            run(&["mark", "shared", uuid])?;
        }
        std::mem::forget(file);
    }

    run(&["mark", "uses", name])
}

/// Writes into `out` a description of the sources and a copy of each, as a build would.
fn build(out: &str, sources: &[&str]) -> io::Result<()> {
    let _ = fs::remove_dir_all(out);
    fs::create_dir_all(out)?;

    let mut listing = String::new();
    for (index, source) in sources.iter().enumerate() {
        let permissions = fs::metadata(source).map(|meta| meta.permissions()).ok();
        listing += &format!("{source} {permissions:?}\n");

        let content = fs::read(source).unwrap_or_default();
        fs::write(format!("{out}/{index}.o"), content)?;
    }

    fs::write(format!("{out}/listing"), listing)
}

fn modified(path: &str) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}

/// Acts as make with a rule that names only the first source. If the target is missing or older
/// than that source, writes `$FLAGS` and all the sources into it.
fn remake(target: &str, sources: &[&str]) -> io::Result<()> {
    let built = modified(target);
    if built.is_some() && built >= modified(sources[0]) {
        return Ok(());
    }

    run(&["mark", "remade", target])?;
    let mut content = std::env::var("FLAGS").unwrap_or_default();
    for source in sources {
        content += &fs::read_to_string(source)?;
    }

    let folder = Path::new(target).parent().unwrap_or(".".as_ref());
    fs::create_dir_all(folder)?;
    fs::write(target, content)
}

/// Tells the test that this process is here. The test sees the connection close when the process
/// ends.
fn connect(name: &str, port: &str) -> io::Result<TcpStream> {
    let mut test = TcpStream::connect(format!("127.0.0.1:{port}"))?;
    test.write_all(format!("{name} {}\n", std::process::id()).as_bytes())?;
    Ok(test)
}

fn wait_for_release(mut test: TcpStream) -> io::Result<()> {
    test.read(&mut [0]).map(drop)
}

/// The child's side of `leave`, which waits for the line that this prints.
fn hold_and_tell_parent(name: &str, port: &str) -> io::Result<()> {
    let test = connect(name, port)?;
    io::stdout().write_all(b"\n")?;
    wait_for_release(test)
}

/// Leaves a process behind that keeps the step's standard error open.
fn leave(how: &str, name: &str) -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args([
            "detach",
            how,
            "+",
            "hold-on",
            name,
            &variable("GATES_TEST_PORT"),
        ])
        .stdout(Stdio::piped());
    if how == "daemon" && cfg!(unix) {
        command.env_clear();
    }

    #[cfg(windows)]
    if how != "child" {
        // DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP
        std::os::windows::process::CommandExt::creation_flags(&mut command, 0x208);
    }

    // The child prints a line once it has connected to the test.
    let mut stdout = command.spawn()?.stdout.expect("piped");
    stdout.read(&mut [0]).map(drop)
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
