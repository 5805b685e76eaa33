//! Moving many files, or large ones: results, copies and uploads.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use gates_host::files;

use crate::measure::{Work, time};
use crate::support::server::{KEY_ID, SECRET_KEY};
use crate::support::{Dice, Project, gate_of};
use crate::workload::{external, tree};

const LATENCY: Duration = Duration::from_millis(40);

/// A small edit beside large outputs that stay as they are.
pub fn store(work: &Work) {
    let megabytes = 500 * work.scale;
    let project = Project::new(&format!(
        "{}sources = ['a.c']\noutputs = ['build']",
        gate_of("'make -s'")
    ));
    project
        .write("../large", Dice(4).bytes(megabytes << 20))
        .write("a.c", "")
        .write(".gitignore", "build/\n")
        .write(
            "Makefile",
            "all: build/large build/a.o\nbuild/large:\n\tmkdir -p build; cp ../large $@\n\
             build/a.o: a.c\n\tcc -MMD -c a.c -o $@\n",
        )
        .commit();

    let edited = || project.write("a.c", format!("int a{};", gates_host::random()));
    for _ in 0..2 {
        time(&mut edited().command("gate"));
    }

    // The peer's own edit would look like a build by hand, so it only compiles.
    work.compare_with_difference(
        &format!("An edit beside {megabytes} MB of outputs"),
        "the compile",
        || edited().command("gate"),
        || external(&project, "cc -c a.c -o ../a.o"),
    );
}

/// Many small outputs, from the local store and from an earlier CI job.
pub fn restore(work: &Work) {
    let count = 100_000 * work.scale;
    let project = Project::new(&format!(
        "{}sources = ['.gitignore']\noutputs = ['out']\n[[gate]]\nname = 'later'\nsteps = ['true']",
        gate_of("'cp -r ../made out'")
    ));
    project.write(".gitignore", "out/\n").commit();
    for n in 0..count {
        project.write(
            &format!("../made/{}/{n}.h", n / 100),
            format!("int a{n};\n").repeat(40),
        );
    }

    time(&mut project.command("gate g --send ../sent/0.tar.zst --send-outputs"));
    time(&mut external(
        &project,
        "sh -c 'tar -C ../made -c . | zstd > ../made.tar.zst'",
    ));

    for (what, command) in [
        ("A restore", "gate g"),
        ("`--receive`", "gate --only later --receive ../sent"),
    ] {
        work.compare(
            &format!("{what} of {count} files"),
            "`zstd -d` into tar",
            || project.remove("out").command(command),
            || {
                let script = "sh -c 'mkdir ../copy; zstd -dc ../made.tar.zst | tar -C ../copy -x'";
                external(project.remove("../copy"), script)
            },
        );
    }
}

pub fn copy(work: &Work) {
    let (project, size) = tree(
        work,
        "[[task]]\nname = 'copy'\nsteps = ['cp -r src ../copy']",
        "",
    );
    let emptied = || {
        files::remove(&project.outside.join("copy"))
            .map(|()| &project)
            .unwrap()
    };

    work.compare(
        &format!("The built-in `cp -r` of {size}"),
        "coreutils",
        || emptied().command("copy"),
        || external(emptied(), "cp -r src ../copy"),
    );
}

/// Small files, to a server that is far away.
pub fn upload(work: &Work) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || while answer_slowly(&stream).is_some() {});
        }
    });

    let count = 300 * work.scale;
    let step =
        format!("{{ upload = {{ from = 'site', to = 's3://b/', endpoint = '{endpoint}' }} }}");
    let project = Project::with_steps(&step)
        .env("AWS_ACCESS_KEY_ID", KEY_ID)
        .env("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
        .env("AWS_DEFAULT_REGION", "us-east-1");
    for n in 0..count {
        project.write(&format!("site/{n}.txt"), Dice(n as u64 + 1).bytes(4000));
    }

    let aws = format!("aws s3 cp --recursive site s3://b/site --endpoint-url {endpoint}");
    work.compare(
        &format!("`upload` of {count} files at 40 ms of latency"),
        "the aws CLI",
        || project.command("gate"),
        || external(&project, &aws),
    );
}

/// Takes one PUT. `None` when the client has hung up.
fn answer_slowly(mut stream: &TcpStream) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let mut length = 0;
    loop {
        let line = (&mut reader).lines().next()?.ok()?.to_lowercase();
        match line.split_once(": ") {
            Some(("content-length", value)) => length = value.parse().ok()?,
            Some(("expect", _)) => stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").ok()?,
            None if line.is_empty() => break,
            _ => {}
        }
    }

    reader.read_exact(&mut vec![0; length]).ok()?;
    std::thread::sleep(LATENCY);
    stream
        .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
        .ok()
}
